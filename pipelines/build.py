"""From a config to a loader."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

import pipelines.sources
import pipelines.transforms  # noqa: F401  (importing registers the built-in components)
from pipelines.caching.identity import Component, records_path
from pipelines.caching.step import CachedReader
from pipelines.config.arguments import parse_arguments
from pipelines.config.compose import compose, to_plain
from pipelines.config.settings import (
    LoaderSettings,
    Settings,
    ShardingSettings,
    read_settings,
    take_settings,
)
from pipelines.config.transforms import transforms_in_order
from pipelines.discovery import import_plugins
from pipelines.errors import ConfigError, DataError
from pipelines.execution.choice import Wishes
from pipelines.execution.executor import Executor
from pipelines.execution.job import Job
from pipelines.execution.read_ahead import ReadAhead
from pipelines.execution.reading import Reader
from pipelines.options import instantiate
from pipelines.plan.order import BlockShuffled, InOrder, Order, Shuffled
from pipelines.plan.plan import Rules
from pipelines.plan.sharding import Interleaved
from pipelines.protocols import Columns, Context, Sample, Source, Step
from pipelines.ranks import RankFinder
from pipelines.registry import SHARDINGS, SOURCES, TRANSFORMS
from pipelines.sample_data import with_sample_data
from pipelines.storage.cache import cache_folder
from pipelines.storage.records import RecordFile
from pipelines.transforms.cache import CachePoint
from pipelines.transforms.chain import Chain

if TYPE_CHECKING:
    from pipelines.loader import Loader


def load(*arguments: str | os.PathLike[str]) -> "Loader":
    """A loader from the command line's arguments: `load("dataset=en_hi", "loader.workers=8")`."""
    return build(compose(parse_arguments(arguments)))


def build(
    config: Mapping[Any, Any] | str | os.PathLike[str] | None = None,
    *,
    source: Any = None,
    transforms: Iterable[Callable[..., Any]] = (),
    collate: Callable[[list[Sample]], Any] | None = None,
) -> "Loader":
    """A loader from a dict, a DictConfig or the path of a YAML file.

    `source` replaces the config's source, `transforms` run after the config's, and `collate`
    makes each batch from a list of samples.
    """
    settings = read_settings(to_plain(config))
    options = instantiate(LoaderSettings, settings.loader or {}, "loader")
    ranks, strategy = take_settings(ShardingSettings, settings.sharding or {}, "sharding")
    import_plugins(settings.plugin_names)
    order = _order(options, settings.split)
    cache_dir, shown = cache_folder(settings.cache_dir), options.progress is not False
    skips = options.on_error == "skip"
    context = Context(settings.split, cache_dir, shown, skips, isinstance(order, Shuffled))

    # The source comes last: it may take minutes to index, and a typo should not wait for that.
    tail = ranks.tail_with(options.drop_last)
    rules = Rules(settings.seed, order, _sharding(strategy, context), tail, options.batch_size)
    cached, point, rest = _split_at_cache(_transforms(settings, transforms, context))
    prefix, chain = _chain(cached, seed=None), _chain(rest, settings.seed)
    origin = (source, None) if source is not None else (_source(settings, context), settings.source)
    source = _checked(origin[0])

    read: Callable[[Step], Columns] = Reader(source)
    hint = getattr(source, "read_ahead", None)
    if point:
        path = records_path(origin, list(cached.values()), point.key, context)
        records = RecordFile(path, len(source), int(point.max_gb * 1e9))
        read, hint = CachedReader(read, prefix, records), None
    job = Job(source, read, chain, collate, options.with_index, skips, ReadAhead(hint))

    # These import torch, which takes seconds that a refused config need not wait for.
    from pipelines.execution.delivery import Delivery
    from pipelines.loader import Loader

    return Loader(
        rules,
        RankFinder(ranks.rank, ranks.world_size),
        Executor(job, Wishes(options.mode, options.workers, options.prefetch, options.timeout)),
        Delivery(options.pin_memory, options.device, collated_here=collate is None),
        progress=options.progress is True,
        max_bad_share=options.max_bad_share,
    )


def _order(options: LoaderSettings, split: str) -> Order:
    if not (split == "train" if options.shuffle == "auto" else options.shuffle):
        return InOrder()
    if options.shuffle_block is None:
        return Shuffled()
    return BlockShuffled(options.shuffle_block, options.shuffle_window)


def _sharding(section: dict[str, Any], context: Context) -> Any:
    sharding = SHARDINGS.create(section, "sharding", context, default="interleaved")
    if not (isinstance(sharding, Interleaved) or hasattr(sharding, "shares")):
        raise ConfigError(
            f"{type(sharding).__name__} is not a sharding strategy.\nGive it a method "
            "shares(source, world_size) that returns a list of ranges for each rank."
        )
    return sharding


def _transforms(settings: Settings, live: Iterable[Any], context: Context) -> dict[str, Component]:
    steps: dict[str, Component] = {}
    for name, section, runs in transforms_in_order(settings.transforms or {}, settings.split):
        transform = TRANSFORMS.create(section, f"transforms.{name}", context, default=name)
        if runs:
            steps[name] = transform, section
    return steps | {f"transforms[{number}]": (each, None) for number, each in enumerate(live)}


def _split_at_cache(
    steps: dict[str, Component],
) -> tuple[dict[str, Component], CachePoint | None, dict[str, Component]]:
    items = list(steps.items())
    places = [at for at, (step, _) in enumerate(steps.values()) if isinstance(step, CachePoint)]
    if not places:
        return {}, None, steps
    if len(places) > 1:
        raise ConfigError("transforms has more than one cache step.\nKeep only the last.")
    _, (point, _) = items[places[0]]
    return dict(items[: places[0]]), point, dict(items[places[0] + 1 :])


def _chain(steps: dict[str, Component], seed: int | None) -> Chain:
    return Chain({name: transform for name, (transform, _) in steps.items()}, seed)


def _source(settings: Settings, context: Context) -> Any:
    if not settings.source:
        raise ConfigError(
            "The config has no source.\n"
            "Choose a preset (dataset=en_hi) or a format (source=tsv source.path=FILE)."
        )
    return SOURCES.create(with_sample_data(settings.source, context.cache_dir), "source", context)


def _checked(source: Any) -> Source:
    name = type(source).__name__
    if not (hasattr(source, "read") and hasattr(source, "__len__")):
        raise ConfigError(
            f"{name} is not a source.\nGive it the methods __len__() and read(indices), which "
            "returns a dict from field to an array or a list."
        )
    if len(source) == 0:
        raise DataError(f"The {name} source is empty.\nGive it data with at least one sample.")
    checked: Source = source
    return checked
