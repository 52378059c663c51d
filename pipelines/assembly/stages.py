"""The stages that read and transform, split where a cache step stands."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from pipelines.assembly import source_transforms
from pipelines.assembly.source_transforms import SourceTransforms, for_source, has_chat
from pipelines.assembly.transforms import Transforms, chain_of, split_at_cache
from pipelines.batch.by_source import BySource, OwnStages
from pipelines.batch.read_ahead import ReadAhead
from pipelines.batch.reading import Reader, StreamedReader
from pipelines.cache_step.cached_reader import CachedReader
from pipelines.cache_step.identity import identify, records_path
from pipelines.cache_step.mix_records import MixRecords
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Columns
from pipelines.core.steps import Step
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage.cache.record_file import RecordFile
from pipelines.transforms.cache_point import CachePoint
from pipelines.transforms.chain import Chain


class Stages(NamedTuple):
    read: Callable[[Step, bool], Columns]
    transform: Chain
    read_ahead: ReadAhead


def make_stages(
    source: ResolvedSource,
    transforms: Transforms,
    seed: int,
    context: Context,
    whole: bool = False,
    part: int | None = None,
) -> Stages:
    """`whole` leaves the samples of existing code as they are, since no stage needs fields.

    With `part`, they are for the samples of only that source of a mix.
    """
    if part is not None:
        transforms = for_source(transforms, part)
    elif source_transforms.KEY in transforms:
        return _by_source(source, transforms, seed, context)
    cached, point, rest = split_at_cache(transforms)
    chain, capabilities = chain_of(rest, seed), source.capabilities
    # Stacking copies the samples of a Dataset or a stream, unless other code gets at them first.
    is_exposed = whole or bool(transforms)
    if capabilities.is_stream:
        if point:
            raise ConfigError("The cache step cannot follow a stream.\nRemove transforms.cache.")
        return Stages(StreamedReader(whole, copy=is_exposed), chain, ReadAhead(None))
    if whole and capabilities.has_items:
        source = source.as_items()
    read = Reader(source, seed, copy=is_exposed or not capabilities.makes_items)
    if point is None:
        hint = source.read_ahead if capabilities.reads_ahead else None
        return Stages(read, chain, ReadAhead(hint))
    files = {
        number: _record_file(each, cached, point, source.changes_to(number), context)
        for number, each in enumerate(source.parts)
        if part in (None, number)
    }
    records = (
        MixRecords(source.origins, files, point.max_bytes) if capabilities.is_mix else files[0]
    )
    cached_read = CachedReader(read, chain_of(cached, None), records, point.jpeg_quality)
    return Stages(cached_read, chain, ReadAhead(partial(cached_read.read_ahead, source.read_ahead)))


def _by_source(mix: ResolvedSource, transforms: Transforms, seed: int, context: Context) -> Stages:
    """The sources go their own ways up to a shared cache step, since each has its own store."""
    items = list(transforms.items())
    apart = (SourceTransforms, CachePoint)
    edge = 1 + max(at for at, (_, each) in enumerate(items) if isinstance(each.instance, apart))
    stages = [
        OwnStages(name, *make_stages(mix, dict(items[:edge]), seed, context, part=number)[:2])
        for number, name in enumerate(mix.instance.names)
    ]
    is_cached = any(isinstance(each.read, CachedReader) for each in stages)
    read_ahead = ReadAhead(None if is_cached else mix.read_ahead)
    read = BySource(mix, stages, has_token_labels=has_chat(dict(items[:edge])))
    return Stages(read, chain_of(dict(items[edge:]), seed), read_ahead)


def _record_file(
    source: ResolvedSource,
    cached: Transforms,
    point: CachePoint,
    changes: list[str],
    context: Context,
) -> RecordFile:
    identity = identify(source, list(cached.values()), point.key, context)
    if identity is None:
        raise ConfigError(
            f"The cache step cannot tell this {type(source.original).__name__} from another.\n"
            "Name its contents with transforms.cache.key=NAME, or give it a fingerprint method."
        )
    changes = [*changes, f"jpeg {point.jpeg_quality}"] if point.jpeg_quality else changes
    identity = identity._replace(recipe=identity.recipe + " ".join(changes).encode())
    return RecordFile(
        records_path(identity, context.cache_dir, "samples"), source.size, point.max_bytes
    )
