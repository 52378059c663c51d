"""Reads ranges of local files.

Rows of one length are copied out of mappings. Other ranges, such as lines, are read, so that the
memory of the process does not grow with the text.
"""

import mmap
import weakref
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from itertools import groupby
from operator import itemgetter
from typing import Any, NamedTuple

import numpy as np

from pipelines.core import buffers
from pipelines.core.protocols import Array, Indices
from pipelines.storage.local.file_reads import opened, read_range, read_ranges, read_rows
from pipelines.storage.local.mappings import MappedTable, Mappings
from pipelines.storage.local.renewal import Renewal
from pipelines.storage.store import RowTable
from pipelines.storage.versions import FileVersions
from pipelines.system import descriptors

_READ_AHEAD_BYTES = 4 << 20
_LARGEST_GAP = 4096
_LONGEST_MAPPED_ROW = 2**30


class _Buffered(NamedTuple):
    """The last long read."""

    number: int
    start: int
    data: bytes


class LocalReader:
    def __init__(self, files: FileVersions, scattered: bool) -> None:
        self._files, self._scattered = files, scattered
        self._renewal = None if scattered else Renewal.if_needed(files.sizes)
        self.mappings = Mappings(files, scattered, bool(self._renewal))
        self._buffered = _Buffered(-1, 0, b"")
        self.tables = weakref.WeakSet[_LocalTable]()

    def release_files(self) -> None:
        """The old mappings end when the last read that uses them does."""
        self.mappings = Mappings(self._files, self._scattered, bool(self._renewal))
        self._buffered = _Buffered(-1, 0, b"")
        for table in self.tables:
            table.use(self.mappings)

    def renew_if_due(self) -> None:
        if self._renewal and self._renewal.is_due(self.mappings):
            self.release_files()

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalReader, (self._files, self._scattered)  # addresses mean nothing elsewhere

    def read(self, number: int, offset: int, length: int, *, verify: bool = True) -> bytes:
        return read_range(self._files, number, offset, length, verify)

    def read_array(self, number: int, offset: int, length: int) -> Array:
        array = buffers.empty((length,), np.uint8)
        read_rows(self._files, array.data, [[number, offset, 0]], length)
        return array

    def gather(self, numbers: Indices, starts: Indices, stops: Indices) -> list[bytes]:
        if not len(numbers):
            return []
        if (numbers == numbers[0]).all():
            gaps = starts[1:] - stops[:-1]
            if ((gaps >= 0) & (gaps <= _LARGEST_GAP)).all():
                return self._gather_run(int(numbers[0]), starts, stops)
            return read_ranges(
                self._files, int(numbers[0]), starts.tolist(), (stops - starts).tolist()
            )
        order = np.argsort(numbers, kind="stable")
        offsets, lengths = starts[order].tolist(), (stops - starts)[order].tolist()
        by_file: list[bytes] = []
        for number, group in groupby(numbers[order].tolist()):
            own = slice(len(by_file), len(by_file) + len(list(group)))
            by_file += read_ranges(self._files, number, offsets[own], lengths[own])
        return [by_file[at] for at in np.argsort(order).tolist()]

    def _gather_run(self, number: int, starts: Indices, stops: Indices) -> list[bytes]:
        """Reads far ahead when a request carries on from the one before, and else just enough."""
        start, stop, buffered = int(starts[0]), int(stops[-1]), self._buffered
        end = buffered.start + len(buffered.data)
        carries_on = buffered.number == number and buffered.start <= start <= end + _LARGEST_GAP
        if not carries_on or stop > end:
            length = max(stop - start, _READ_AHEAD_BYTES if carries_on else 0)
            buffered = self._buffered = _Buffered(number, start, self.read(number, start, length))
        _, at, data = buffered
        edges = zip((starts - at).tolist(), (stops - at).tolist(), strict=True)
        return [data[first:last] for first, last in edges]

    def gather_rows(self, numbers: Indices, offsets: Indices, length: int) -> Array:
        if not (length and len(numbers)):
            return np.empty((len(numbers), length), np.uint8)
        if length < _LONGEST_MAPPED_ROW:
            self.renew_if_due()
            rows, unfilled = self.mappings.gather(numbers, offsets, length)
        else:
            rows = buffers.empty((len(numbers), length), np.uint8)
            unfilled = np.arange(len(numbers))
        if len(unfilled):
            unfilled = unfilled[np.argsort(numbers[unfilled], kind="stable")]
            wanted = np.stack([numbers[unfilled], offsets[unfilled], unfilled * length], axis=1)
            read_rows(self._files, rows.reshape(-1).data, wanted.tolist(), length)
        return rows

    def row_table(self, offsets: Indices, counts: Indices, length: int) -> RowTable:
        return _LocalTable(self, offsets, counts, length)

    def prefetch(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        if not (descriptors.CAN_PREFETCH or self.mappings.mapped):
            return
        unmapped = self.mappings.prefetch(joined_ranges(numbers, starts, stops))
        if not descriptors.CAN_PREFETCH:
            return
        for number, group in groupby(unmapped.tolist(), itemgetter(0)):
            with opened(self._files, number) as descriptor:
                for _, start, stop in group:
                    descriptors.prefetch(descriptor, start, stop - start)

    def fetch_soon(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        pass

    def peek(self, numbers: Indices, starts: Indices, stops: Indices) -> list[bytes]:
        self.prefetch(numbers, starts, stops)
        return self.gather(numbers, starts, stops)

    def streaming(self, numbers: Iterable[int]) -> AbstractContextManager[None]:
        return nullcontext()


class _LocalTable:
    """Gathers rows like any others until all files are mapped, and then takes the shortcut."""

    def __init__(self, reader: LocalReader, offsets: Indices, counts: Indices, length: int) -> None:
        self._reader, self._offsets, self._counts, self._length = reader, offsets, counts, length
        self.use(reader.mappings)
        reader.tables.add(self)

    def use(self, mappings: Mappings) -> None:
        self._mapped = MappedTable(mappings, self._offsets, self._counts, self._length)

    def __reduce__(self) -> tuple[Any, ...]:
        return _LocalTable, (self._reader, self._offsets, self._counts, self._length)

    def take(self, numbers: Indices, rows: Indices) -> Array:
        if (taken := self._mapped.take(numbers, rows)) is not None:
            self._reader.renew_if_due()
            return taken
        offsets = self._offsets[numbers] + rows * self._length
        return self._reader.gather_rows(numbers, offsets, self._length)


def joined_ranges(numbers: Indices, starts: Indices, stops: Indices) -> Indices:
    """Rows of file number, start and stop, sorted, with ranges that nearly touch made one."""
    order = np.lexsort((starts, numbers))
    order = order[stops[order] > starts[order]]
    numbers, starts, stops = numbers[order], starts[order], stops[order]
    is_first = np.ones(len(order), bool)
    is_first[1:] = (numbers[1:] != numbers[:-1]) | (starts[1:] - stops[:-1] >= mmap.PAGESIZE)
    is_last = np.roll(is_first, -1)
    return np.stack([numbers[is_first], starts[is_first], stops[is_last]], axis=1)
