"""Prefetching for a source and its decoders, if they read remote files."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipelines.assembly.ordering import blocks_of, is_a_file_each
from pipelines.assembly.transforms import Transforms
from pipelines.batch.job import Job
from pipelines.batch.long_samples import LongSamples
from pipelines.batch.prefetching import Prefetcher
from pipelines.config.settings import LoaderSettings
from pipelines.core.context import Context
from pipelines.core.protocols import Access, Indices
from pipelines.core.urls import is_url
from pipelines.core.work import Work, work_of
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.decode_step.named_files import paths_named_by
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage import store_for
from pipelines.storage.remote.bookings import fits
from pipelines.storage.routing import RoutingStore
from pipelines.workers.mode_choice import WorkerSettings

_SAMPLES_TRIED = 4
_SMALL_ROW_BYTES = 64 << 10


@dataclass(frozen=True)
class _Announcer:
    store: RoutingStore
    source: ResolvedSource
    decoders: list[FieldDecoder]
    filters: list[Callable[[Indices], Indices]]
    """Each keeps the samples that will have to be read."""

    def __call__(self, indices: Indices) -> None:
        for keep in self.filters:
            if not len(indices := keep(indices)):
                return
        self.source.read_ahead(indices)
        for decoder in self.decoders:
            self.store.prefetch_files(paths_named_by(decoder, indices))


def make_prefetcher(
    source: ResolvedSource,
    transforms: Transforms,
    read: object,
    spread: Indices,
    access: Access,
    context: Context,
    long_samples: LongSamples | None = None,
) -> Prefetcher | None:
    """`read` is the job's first stage, which may have some samples in a cache step."""
    store = store_for(context)
    decoders = [step for step, _ in transforms.values() if _names_urls(step, source, spread)]
    if not store.links.in_use:
        return None
    filters = [getattr(read, "unstored", None), long_samples and long_samples.without]
    announce = _Announcer(store, source, decoders, [each for each in filters if each])
    # Finding the files that rows name means reading those rows, wherever they lie.
    spread = spread[: _SAMPLES_TRIED if decoders else None]
    return Prefetcher(store, announce, spread, source.size, access)


def with_blocks_for_actors(
    prefetcher: Prefetcher | None, job: Job, settings: WorkerSettings
) -> Prefetcher | None:
    """With `blocks`, if actors would otherwise all fetch the same parts of large files."""
    if not (prefetcher and settings.team) or prefetcher.access == "scattered":
        return prefetcher
    assert isinstance(prefetcher.announce, _Announcer)
    # Reading apart from the batch must give the same, and must be all that fetches.
    if work_of(job.read) is Work.UNKNOWN or job.long_samples or prefetcher.announce.decoders:
        return prefetcher
    if any(map(is_a_file_each, job.source.parts)):
        return prefetcher
    wanted = prefetcher._replace(announce=job.source.read_ahead).wanted(prefetcher.spread)
    if not (wanted.data_bytes or wanted.has_local_copies):
        return prefetcher
    return prefetcher._replace(blocks=blocks_of(job.source))


def _names_urls(step: object, source: ResolvedSource, spread: Indices) -> bool:
    """Only a light source is read ahead, as the others may not be safe beside the workers."""
    if not isinstance(step, FieldDecoder) or step.takes_values:
        return False
    if source.capabilities.work is not Work.LIGHT:
        return False
    first = spread[:1] + np.arange(_SAMPLES_TRIED)
    return any(map(is_url, paths_named_by(step, first[first < source.size])))


def tell_of_costly_order(
    prefetcher: Prefetcher, options: LoaderSettings, samples: int, context: Context
) -> None:
    """`samples` are those of an epoch."""
    spread = prefetcher.wanted(prefetcher.spread)
    if not spread.data_bytes or fits(prefetcher.store, spread):
        return
    limit = prefetcher.store.links.cache_limit
    cause = (
        f"The data ({spread.data_bytes / 1e9:,.3g} GB) does not fit the cache "
        f"({limit / 1e9:,.3g} GB)"
    )
    fix = "Pass loader.shuffle_block=auto, or raise storage.cache_gb."
    if spread.read_in_part and isinstance(options.shuffle_block, int):
        context.doubt(f"{cause}, so a row group may be fetched anew for each block in it.\n{fix}")
    if prefetcher.access != "scattered":
        return
    if planner := options.planner:
        fix = f"Raise storage.cache_gb, since loader.{planner} cannot shuffle in blocks."
    small = spread.partial_lengths() < _SMALL_ROW_BYTES
    if requests := round(samples * np.count_nonzero(small) / len(prefetcher.spread)):
        context.doubt(
            f"{cause}, so a full shuffle fetches each row by itself: up to {requests:,} requests "
            f"an epoch.\n{fix}"
        )
