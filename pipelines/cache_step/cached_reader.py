"""Reads samples from the cache, and makes and stores those that are not there yet."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.cache_step.mix_records import MixRecords
from pipelines.cache_step.sample_codec import decode, encode, holds_jpeg
from pipelines.core import global_generators
from pipelines.core.columns import require_unmasked, to_columns, to_samples
from pipelines.core.deferred import realised
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError
from pipelines.core.global_generators import Snapshot
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, Columns, Indices
from pipelines.core.steps import AmongPositions, Step
from pipelines.core.work import Work, work_of
from pipelines.storage.cache.record_file import Full, RecordFile


class CachedReader:
    """A miss goes through the same bytes as a hit, so the two cannot differ."""

    def __init__(
        self,
        read: Callable[[Step, bool], Columns],
        transform: Callable[[Columns, Step, bool], Columns],
        records: RecordFile | MixRecords,
        jpeg_quality: int | None = None,
    ) -> None:
        self._read, self._transform, self._records = read, transform, records
        self._jpeg_quality, self._full = jpeg_quality, False
        self._looks_for_jpegs = jpeg_quality is not None
        self.work = max(work_of(read), work_of(transform))

    def __call__(self, step: Step, seeded: bool) -> Columns:
        """Nothing that is cached may draw, so nothing is seeded."""
        records: list[Any] = self._records.get(step.indices)
        missing = [at for at, record in enumerate(records) if record is None]
        if missing:
            with AmongPositions(missing):
                made = self._make(Step(step.epoch, step.indices[missing]))
            for at, record in zip(missing, made, strict=True):
                records[at] = record
        return to_columns([decode(record) for record in records])

    def unstored(self, indices: Indices) -> Indices:
        return indices[~self._records.has(indices)]

    def read_ahead(self, of_source: Callable[[Indices], None], indices: Indices) -> None:
        self._records.prefetch(indices)
        if len(unstored := self.unstored(indices)):
            of_source(unstored)

    def release_files(self) -> None:
        self._records.release_files()
        if hasattr(self._transform, "release_files"):
            self._transform.release_files()

    def _make(self, step: Step) -> list[Array]:
        may_draw = self.work is Work.UNKNOWN
        before = Snapshot() if may_draw and not global_generators.is_worker_thread() else None
        columns = self._transform(self._read(step, False), step, False)
        for name, column in columns.items():
            require_unmasked(name, column)
        samples = to_samples(realised(columns, keep=(DeferredImage,)), len(step.indices))
        has_drawn = before and before.is_outdated()
        if has_drawn and global_generators.may_touch():
            raise ConfigError(
                "The source or a transform before the cache step draws random numbers, and the "
                "cache would keep its first result for ever.\nMove what is random after the step."
            )
        records = [
            np.frombuffer(encode(sample, self._jpeg_quality), np.uint8) for sample in samples
        ]
        if self._looks_for_jpegs:
            self._looks_for_jpegs = False
            _tell_if_no_jpeg(records)
        # On another thread the draw may be the training loop's, or not, so nothing is kept.
        if not (self._full or has_drawn):
            try:
                self._records.put(step.indices, records)
            except Full as reason:
                self._full = True
                notice(f"The cache step stores no more samples: {reason}. The rest are made anew.")
        return records


def _tell_if_no_jpeg(records: list[Array]) -> None:
    if not any(map(holds_jpeg, records)):
        notice(
            "The cache step has format: jpeg, but got no 8-bit image, and so makes no JPEG.\n"
            "Put it after scale and before to_tensor."
        )
