"""Under packing, reads and transforms a long sample once, and not again for each of its rows."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from pipelines.batch.packed_rows import tokens_of
from pipelines.cache_step.piece_places import LastingPieces, PassingPieces
from pipelines.cache_step.pieces import PieceFile
from pipelines.core import global_generators
from pipelines.core.columns import require_unmasked, to_columns, to_samples
from pipelines.core.deferred import realised
from pipelines.core.errors import ConfigError, first_line
from pipelines.core.progress import notice
from pipelines.core.protocols import Columns, Indices, Sample
from pipelines.core.steps import AmongPositions, PackedStep, Pieces, Step
from pipelines.storage.cache.making import found_or_made
from pipelines.storage.cache.record_file import Full

Make: TypeAlias = Callable[[Step], Columns]

# Making a sample of so many rows takes long enough for other workers to wait for it.
_ROWS_WORTH_A_LOCK, _LOCKS = 128, 16


class LongSamples:
    """For each of the sorted `indices`: the number of its store, and its first record there.

    With `draws_by_batch`, a seeded batch has other values if it is made in parts.
    """

    def __init__(
        self,
        indices: Indices,
        store_numbers: Indices,
        firsts: Indices,
        stores: list[LastingPieces | PassingPieces],
        fields: list[str],
        width: int,
        draws_by_batch: bool,
    ) -> None:
        self._indices, self._store_numbers, self._firsts = indices, store_numbers, firsts
        self._stores, self._fields, self._width = stores, fields, width
        self._draws_by_batch, self._has_told = draws_by_batch, False

    def without(self, indices: Indices) -> Indices:
        """Those that are read for each row, and so are worth reading ahead."""
        return indices[self._numbers_of(indices) < 0]

    def made(self, make: Make, step: Step, seeded: bool, may_draw: bool) -> tuple[Columns, Step]:
        """Each long sample is cut to its piece, and the step says so."""
        numbers = self._numbers_of(step.indices)
        is_whole = (numbers < 0).all() or (seeded and self._draws_by_batch)
        if is_whole or not isinstance(step, PackedStep):
            return make(step), step
        samples: dict[int, Sample] = {}
        if len(short := np.flatnonzero(numbers < 0)):
            with AmongPositions(short):
                whole = to_samples(make(step.part(short)), len(short))
            samples = dict(zip(short.tolist(), whole, strict=True))
        for at in np.flatnonzero(numbers >= 0).tolist():
            with AmongPositions([at]):
                own = step.part([at])
                samples[at] = self._piece(make, own, int(numbers[at]), seeded, may_draw)
        rows, starts, stops, lengths = step.pieces
        cut_off = np.where(numbers < 0, 0, starts)
        lengths = np.where(numbers < 0, lengths, stops - starts)
        pieces = Pieces(rows, starts - cut_off, stops - cut_off, lengths)
        return to_columns([samples[at] for at in sorted(samples)]), replace(step, pieces=pieces)

    def release_files(self) -> None:
        for store in self._stores:
            store.release_files()

    def _numbers_of(self, indices: Indices) -> Indices:
        """Among the long samples, or -1."""
        numbers = np.minimum(self._indices.searchsorted(indices), len(self._indices) - 1)
        return np.where(self._indices[numbers] == indices, numbers, -1)

    def _piece(
        self, make: Make, step: PackedStep, number: int, seeded: bool, may_draw: bool
    ) -> Sample:
        """`step` has one sample."""
        file = self._stores[self._store_numbers[number]].file_for(step, seeded)
        first, (_, (start,), (stop,), (length,)) = int(self._firsts[number]), step.pieces

        def find() -> Sample | None:
            return file.get(first, start) if file else None

        def make_and_store(_: object = None) -> Sample:
            watches = may_draw and not seeded and not global_generators.is_worker_thread()
            before = global_generators.Snapshot() if watches else None
            sample = self._whole(make(step), length)
            # After a draw the job starts again with a seed, and only that result counts.
            if file and not (before and before.is_outdated()):
                self._store(file, first, sample)
            return find() or sample | {name: sample[name][start:stop] for name in self._fields}

        if file and length >= _ROWS_WORTH_A_LOCK * self._width:
            with suppress(OSError):
                path = file.records.path
                lock = path.with_name(f"lock-{path.name}-{number % _LOCKS}")
                return found_or_made(lock, find, make_and_store)
        return find() or make_and_store()

    def _whole(self, columns: Columns, length: int) -> Sample:
        (sample,) = to_samples(realised(columns), 1)
        for name in self._fields:
            sample[name] = tokens_of(name, sample[name], length, 0)
            require_unmasked(name, [sample[name]])
        return sample

    def _store(self, file: PieceFile, first: int, sample: Sample) -> None:
        try:
            file.put(first, sample)
        except (Full, ConfigError) as reason:
            if not self._has_told:
                self._has_told = True
                notice(
                    "Long samples cannot be stored in the cache folder, so each is made again for "
                    f"every row, which is slow: {first_line(str(reason))}"
                )
