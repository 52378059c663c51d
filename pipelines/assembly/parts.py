"""The components that a config names. Any machine can make them, and none has read a batch yet."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import pipelines.transforms  # noqa: F401  (importing registers the built-in ones)
from pipelines.assembly.batching import check_batching
from pipelines.assembly.collate import Collate, make_collate
from pipelines.assembly.decoding import Decoding
from pipelines.assembly.ordering import fitted_to, order_of
from pipelines.assembly.picture_needs import give_classes, reads_patches
from pipelines.assembly.source_transforms import make_source_transforms
from pipelines.assembly.split_doubts import doubt_split
from pipelines.assembly.subset import Subset, split_of_files
from pipelines.assembly.transforms import Transforms, make_transforms
from pipelines.components.discovery import import_plugins
from pipelines.components.options import instantiate
from pipelines.components.registry import SHARDINGS
from pipelines.config.settings import (
    LoaderSettings,
    Settings,
    ShardingSettings,
    SubsetSettings,
    read_settings,
    take_settings,
)
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError
from pipelines.plan.plan import PlanSettings
from pipelines.plan.sharding import Interleaved
from pipelines.sources.creation import make_source
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage import store_for, with_store
from pipelines.storage.cache.folder import cache_folder
from pipelines.storage.routing import RoutingStore
from pipelines.storage.settings import StorageSettings


class GivenObjects(NamedTuple):
    """The keywords of `build`."""

    source: Any
    transforms: list[Callable[..., Any]]
    collate: Collate | None


class Parts(NamedTuple):
    options: LoaderSettings
    ranks: ShardingSettings
    plan_settings: PlanSettings
    context: Context
    subset: Subset
    decoding: Decoding
    source: ResolvedSource
    own_transforms: Transforms
    """Those of a mix's sources."""
    transforms: Transforms
    """All of them, after the steps of `decode`."""
    collate: Collate | None


def loader_settings(settings: Settings) -> LoaderSettings:
    options = instantiate(LoaderSettings, settings.loader or {}, "loader")
    # Whoever sets the budget to null, as for evaluation, means its cap to go with it.
    if options.max_rows and "max_tokens" not in (settings.loader or {}):
        raise ConfigError(
            "loader.max_rows caps the batches of loader.max_tokens, which is not set.\n"
            "Set that, or use loader.batch_size."
        )
    return options


def make_parts(
    config: Mapping[str, Any],
    given: GivenObjects,
    prepare: Callable[[RoutingStore], None] = lambda store: None,
) -> Parts:
    """`prepare` gets the store once the plugins are imported, and before any component is made."""
    settings = read_settings(config)
    options = loader_settings(settings)
    ranks, strategy = take_settings(ShardingSettings, settings.sharding or {}, "sharding")
    subset_settings = instantiate(SubsetSettings, settings.subset or {}, "subset")
    files_of = split_of_files(subset_settings, settings.split)
    import_plugins(settings.plugin_names)
    order = order_of(options, settings.split)
    cache_dir, shown = cache_folder(settings.cache_dir), options.progress is not False
    context = Context(settings.split, cache_dir, shown, options.on_error == "skip", order.access)
    context = replace(context, is_on_cluster=options.uses_cluster)
    storage = instantiate(StorageSettings, settings.storage or {}, "storage")
    context = with_store(context, storage, data_name=ascii((settings.source, settings.split)))
    prepare(store_for(context))

    # The source comes last: it may take minutes to index, and a typo should not wait for that.
    tail, sharding = ranks.tail_with(options.drop_last), _sharding(strategy, context)
    plan = PlanSettings(settings.seed, order, sharding, tail, options.batch_size)
    named = make_transforms(settings, given.transforms, context)
    collate = make_collate(settings.collate, context) if given.collate is None else given.collate
    check_batching(options, plan, named)
    subset = Subset(subset_settings, named, context)
    context = replace(context, split=files_of, reads_patches=reads_patches(named))
    decoding = Decoding(settings.decode, context)
    context = replace(context, decoded_fields=decoding.files_read)
    source = make_source(settings.source, given.source, context)
    doubt_split(settings, source, context)
    own = make_source_transforms(source, named, settings.split, context)
    named = decoding.steps(source) | own | named
    give_classes(named, source)
    plan = replace(plan, order=fitted_to(source, order))
    return Parts(options, ranks, plan, context, subset, decoding, source, own, named, collate)


def _sharding(section: dict[str, Any], context: Context) -> Any:
    sharding = SHARDINGS.create(section, "sharding", context, default="interleaved")
    if not (isinstance(sharding, Interleaved) or hasattr(sharding, "shares")):
        raise ConfigError(
            f"{type(sharding).__name__} is not a sharding strategy.\nGive it a method "
            "shares(source, world_size) that returns a list of ranges for each rank."
        )
    return sharding
