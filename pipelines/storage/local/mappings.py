"""Maps many files and copies rows out of all of them in one NumPy call.

All the arithmetic on the addresses of rows is here, behind bounds checks.
"""

import mmap
from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core import buffers
from pipelines.core.protocols import Array, Indices
from pipelines.storage.local.file_reads import opened, read_rows
from pipelines.storage.versions import FileVersions, changed
from pipelines.system.address_space import BUDGET, Arena, raw_view, will_need

_UNTRIED, _REFUSED = 0, -1
_SMALLEST_PIECE = 128
_WORD = 8
FEW_FILES = 32


class Mappings:
    """The mappings of a set of files, each made at its first use.

    A file that is cut short gives zeros up to the end of its last page, and no error. So each has a
    mark, the last word of that page that is not zero, which is looked at after a copy.
    """

    def __init__(self, files: FileVersions, scattered: bool, passing: bool = False) -> None:
        self._files, self._scattered, self._passing = files, scattered, passing
        self.bases = np.full(len(files.sizes), _UNTRIED, np.int64)
        self.sizes, self.mapped, self.refused = files.sizes, 0, 0
        self._arena: Arena | None = None
        self._mark_places = np.zeros(len(files.sizes), np.int64)
        self._marks = np.zeros(len(files.sizes), np.uint64)
        self._words: Array = self._marks[:0]

    def gather(self, numbers: Indices, offsets: Indices, length: int) -> tuple[Array, Indices]:
        """The rows as bytes, and which of them are left unfilled because their file is unmapped."""
        if _lowest(np.minimum(offsets, self._files.sizes[numbers] - offsets - length)) < 0:
            raise IndexError("A row lies outside its file.")
        bases = self.bases[numbers]
        if _lowest(bases) > 0:
            return self._copy(numbers, bases + offsets, length), numbers[:0]
        bases = self._bases_of(numbers)
        mapped = bases > 0
        if mapped.all():
            return self._copy(numbers, bases + offsets, length), numbers[:0]
        rows = buffers.empty((len(numbers), length), np.uint8)
        if mapped.any():
            rows[mapped] = self._copy(numbers[mapped], (bases + offsets)[mapped], length)
        return rows, np.flatnonzero(~mapped)

    def _copy(self, numbers: Indices, addresses: Indices, length: int) -> Array:
        window = Window(addresses, addresses.item(addresses.argmax()), length)
        rows = window.copy(addresses - window.low)
        self.require_whole(numbers)
        return rows

    def require_whole(self, numbers: Indices) -> None:
        """Of files that are mapped."""
        found, marks = self._words[self._mark_places[numbers]], self._marks[numbers]
        if found.tobytes() != marks.tobytes():
            raise changed(self._files.paths[int(numbers[np.argmax(found != marks)])])

    def watching(self, numbers: Indices) -> Callable[[], None]:
        """`require_whole` for the same files time and again, in one NumPy call."""
        words, places = self._words, self._mark_places[numbers]
        marks = self._marks[numbers].tobytes()

        def require_whole() -> None:
            if words[places].tobytes() != marks:
                self.require_whole(numbers)

        return require_whole

    def prefetch(self, ranges: Indices) -> Indices:
        """Starts fetching the `joined_ranges` that lie in mapped files, and returns the others."""
        is_mapped = self.bases[ranges[:, 0]] > 0
        numbers, starts, stops = ranges[is_mapped].T
        starts = starts // mmap.PAGESIZE * mmap.PAGESIZE
        addresses, lengths = (
            self.bases[numbers] + starts,
            np.minimum(stops, self.sizes[numbers]) - starts,
        )
        for address, length in zip(addresses.tolist(), lengths.tolist(), strict=True):
            will_need(address, length)
        unmapped: Indices = ranges[~is_mapped]
        return unmapped

    def _bases_of(self, numbers: Indices) -> Indices:
        untried = numbers[self.bases[numbers] == _UNTRIED].tolist()
        if untried:
            with BUDGET.lock:
                self._map([each for each in dict.fromkeys(untried) if self.bases[each] == _UNTRIED])
        return self.bases[numbers]

    def _map(self, numbers: list[int]) -> None:
        """The last pages of all the files are on their way before the first is waited for."""
        if self._arena is None:
            self._arena = Arena(self.sizes, self._passing)
            self._words = self._arena.words()
        arena, bases = self._arena, {}
        try:
            for number in numbers:
                size, base = self.sizes.item(number), None
                if arena.has_room(size):
                    with opened(self._files, number) as descriptor:
                        base = arena.map(descriptor, size, self._scattered)
                    if base:
                        will_need(base + _last_page(size), 1)
                elif (memory := arena.memory_for_copy(size)) is not None:
                    read_rows(self._files, memory.data, [[number, 0, 0]], size)
                    base = memory.ctypes.data
                bases[number] = base
        finally:
            for number, base in bases.items():
                if base:
                    self._mark(number, base - arena.start)
                self.bases[number] = base or _REFUSED
                self.mapped += bool(base)
                self.refused += not base

    def _mark(self, number: int, distance: int) -> None:
        size = self.sizes.item(number)
        first, stop = (distance + _last_page(size)) // _WORD, -(-(distance + size) // _WORD)
        filled = len(self._words[first:stop].tobytes().rstrip(b"\0"))
        place = first + max(filled - 1, 0) // _WORD
        self._mark_places[number], self._marks[number] = place, self._words[place]


def _last_page(size: Any) -> Any:
    return (size - 1) // mmap.PAGESIZE * mmap.PAGESIZE


class Window:
    """Copies rows of `length` bytes that start between the lowest of `starts` and `top`.

    Rows must lie a whole number of lengths after one of `starts`. The view spans unmapped
    memory, so it may be indexed, but never copied or printed.
    """

    def __init__(self, starts: Indices, top: int, length: int) -> None:
        self.low, self._length = _lowest(starts), length
        reach = top - self.low
        # The largest power of two that divides the length and all distances.
        bits = int(np.bitwise_or.reduce(starts - self.low)) | length
        piece = bits & -bits
        self._piece = piece if piece >= _SMALLEST_PIECE else 0
        data = (self.low, True)
        if self._piece:  # a plain table of pieces, from which `take` copies without the GIL
            self._view = raw_view(
                data=data, shape=((reach + length) // piece, piece), typestr="|u1"
            )
        else:  # item n is the row that starts at the n-th byte
            self._view = raw_view(
                data=data, shape=(reach + 1,), strides=(1,), typestr=f"|V{length}"
            )

    def copy(self, distances: Indices) -> Array:
        """The rows at these distances from `low`."""
        piece, length = self._piece, self._length
        if not piece:
            return self._view[distances].view(np.uint8).reshape(len(distances), length)
        pieces = distances // piece
        if piece == length and len(pieces) * length < buffers.LARGE_BYTES:
            return self._view.take(pieces, axis=0)
        pieces = (pieces[:, None] + np.arange(length // piece)).ravel()
        rows = buffers.empty((len(pieces), piece), np.uint8)
        self._view.take(pieces, axis=0, out=rows, mode="clip")  # "raise" would copy twice
        return rows.reshape(len(distances), length)


class MappedTable:
    """Rows of one length, end to end in each file. Once all are mapped, a read is one sum.

    With many files, looking at their marks would add a fifth to that. So it is done only for rows
    in a last page: a cut before that page ends the process with SIGBUS, if only some rows later.
    """

    def __init__(self, mappings: Mappings, offsets: Indices, counts: Indices, length: int) -> None:
        self._mappings, self._offsets, self._length = mappings, offsets, length
        self._counts, self._filled = counts.astype(np.uint64), np.flatnonzero(counts)
        if (offsets < 0).any() or (offsets + counts * length > mappings.sizes).any():
            raise IndexError("A table lies outside its file.")
        self._has_few_files = len(self._filled) <= FEW_FILES
        before_last_page = np.clip(
            (_last_page(mappings.sizes) - offsets) // (length or 1), 0, counts
        )
        self._plain_rows = (counts if self._has_few_files else before_last_page).astype(np.uint64)
        self._require_all_whole: Callable[[], None] | None = None
        self._settled: tuple[Window, Indices] | None = None

    def take(self, numbers: Indices, rows: Indices) -> Array | None:
        """A row for each file number and row number, or None while some file is unmapped."""
        if self._settled is None and self._mappings.mapped == len(self._filled):
            self._settled = self._settle()
        if self._settled is None:
            return None
        window, distances = self._settled
        unsigned = rows.view(np.uint64)  # so that negative ones are too large
        (late,) = (unsigned >= self._plain_rows[numbers]).nonzero()
        if len(late) and np.count_nonzero(unsigned[late] >= self._counts[numbers[late]]):
            raise IndexError("A row lies outside its file.")
        taken = window.copy(distances[numbers] + rows * self._length)
        if self._require_all_whole:
            self._require_all_whole()
        elif len(late):
            self._mappings.require_whole(numbers[late])
        return taken

    def _settle(self) -> tuple[Window, Indices] | None:
        """A window over all the rows, and how far into it those of each file start."""
        bases, filled = self._mappings.bases, self._filled
        if not (len(filled) and (bases[filled] > 0).all()):
            return None
        if self._has_few_files:
            self._require_all_whole = self._mappings.watching(filled)
        starts = bases + self._offsets
        last_rows = starts + (self._counts.astype(np.int64) - 1) * self._length
        window = Window(starts[filled], int(last_rows[filled].max()), self._length)
        return window, starts - window.low


def _lowest(values: Indices) -> int:
    return values.item(values.argmin())  # three times as fast as min() on a batch
