"""The transforms of a config, and the reader that feeds them, split where a cache step stands."""

import inspect
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from pipelines.batch.read_ahead import ReadAhead
from pipelines.batch.reading import Reader, StreamedReader
from pipelines.cache_step.cached_reader import CachedReader
from pipelines.cache_step.identity import Component, identify, records_path
from pipelines.components.options import options_of
from pipelines.components.registry import TRANSFORMS
from pipelines.components.targets import resolve
from pipelines.config.settings import Settings, take_settings
from pipelines.config.transform_order import transforms_in_order
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Adapter, Columns, Context, Step, optional, unwrapped
from pipelines.sources.existing.datasets import MapStyleSource
from pipelines.sources.existing.stream import Stream
from pipelines.storage.cache.record_file import RecordFile
from pipelines.transforms.cache_point import CachePoint
from pipelines.transforms.chain import Chain
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.foreign.adapting import adapted
from pipelines.transforms.foreign.conversion import Input

Steps: TypeAlias = dict[str, Component]


@dataclass(frozen=True)
class _Calling:
    fields: Fields = None
    input: Input = "auto"


def make_transforms(settings: Settings, live: Iterable[Any], context: Context) -> Steps:
    steps: Steps = {}
    for name, section, runs in transforms_in_order(settings.transforms or {}, settings.split):
        transform = _create(name, section, context)
        if runs:
            steps[name] = transform, section
    for number, each in enumerate([live] if callable(live) else live):
        steps[f"transforms[{number}]"] = adapted(each), None
    _refuse_uncacheable(steps)
    return steps


def _create(name: str, section: dict[str, Any], context: Context) -> Any:
    where, calling = f"transforms.{name}", _Calling()
    if target := section.get("_target_"):
        made = resolve(target, f"{where}._target_")
        if not (inspect.isclass(made) and "fields" in [each.name for each in options_of(made)]):
            calling, section = take_settings(_Calling, section, where)
    return adapted(
        TRANSFORMS.create(section, where, context, default=name), calling.fields, calling.input
    )


def _refuse_uncacheable(steps: Steps) -> None:
    """Before the source is indexed, which may take minutes."""
    cached, _, rest = _split_at_cache(steps)
    _chain(cached, None)
    _chain(rest, 0)


class Stages(NamedTuple):
    read: Callable[[Step], Columns]
    transform: Chain
    read_ahead: ReadAhead


def make_stages(
    origin: Component, steps: Steps, seed: int, context: Context, whole: bool = False
) -> Stages:
    """`whole` leaves the samples of existing code as they are, since no stage needs fields."""
    source = origin[0]
    is_dataset = isinstance(source, Adapter) and hasattr(source.wrapped, "tensors")
    if whole and (is_dataset or isinstance(source, MapStyleSource)):
        source = MapStyleSource(source.wrapped, whole=True)
    cached, point, rest = _split_at_cache(steps)
    if isinstance(source, Stream):
        if point:
            raise ConfigError("The cache step cannot follow a stream.\nRemove transforms.cache.")
        return Stages(
            StreamedReader(whole, copies=whole or bool(steps)), _chain(rest, seed), ReadAhead(None)
        )
    # Stacking copies a Dataset's values anyway, unless other code gets at them first.
    read = Reader(source, seed, whole or bool(steps) or not isinstance(source, MapStyleSource))
    if point is None:
        return Stages(read, _chain(rest, seed), ReadAhead(optional(source, "read_ahead")))
    identity = identify(origin, list(cached.values()), point.key, context)
    if identity is None:
        raise ConfigError(
            f"The cache step cannot tell this {type(unwrapped(source)).__name__} "
            "from another.\n"
            "Name its contents with transforms.cache.key=NAME, or give it a fingerprint method."
        )
    path = records_path(identity, context.cache_dir)
    records = RecordFile(path, len(source), int(point.max_gb * 1e9))
    reader = CachedReader(read, _chain(cached, None), records)
    return Stages(reader, _chain(rest, seed), ReadAhead(None))


def _split_at_cache(steps: Steps) -> tuple[Steps, CachePoint | None, Steps]:
    items = list(steps.items())
    places = [at for at, (step, _) in enumerate(steps.values()) if isinstance(step, CachePoint)]
    if not places:
        return {}, None, steps
    if len(places) > 1:
        raise ConfigError("transforms has more than one cache step.\nKeep only the last.")
    _, (point, _) = items[places[0]]
    return dict(items[: places[0]]), point, dict(items[places[0] + 1 :])


def _chain(steps: Mapping[str, Component], seed: int | None) -> Chain:
    return Chain({name: transform for name, (transform, _) in steps.items()}, seed)
