"""Maps many files and copies rows out of all of them in one NumPy call.

All the arithmetic on the addresses of rows is here, behind bounds checks.
"""

import mmap

import numpy as np

from pipelines.core import buffers
from pipelines.core.protocols import Array, Indices
from pipelines.storage.local.file_reads import opened
from pipelines.storage.store import FileVersions
from pipelines.system.address_space import BUDGET, Arena, raw_view, will_need

_UNTRIED, _REFUSED = 0, -1
_SMALLEST_PIECE = 128


class Mappings:
    """The mappings of a set of files, each made at its first use."""

    def __init__(self, files: FileVersions, scattered: bool) -> None:
        self._files, self._scattered = files, scattered
        self.bases = np.full(len(files.sizes), _UNTRIED, np.int64)
        self.sizes, self.mapped = files.sizes, 0
        self._arena: Arena | None = None

    def gather(self, numbers: Indices, offsets: Indices, length: int) -> tuple[Array, Indices]:
        """The rows as bytes, and which of them are left unfilled because their file is unmapped."""
        if _lowest(np.minimum(offsets, self._files.sizes[numbers] - offsets - length)) < 0:
            raise IndexError("A row lies outside its file.")
        bases = self.bases[numbers]
        if _lowest(bases) > 0:
            return _copy(bases + offsets, length), numbers[:0]
        bases = self._bases_of(numbers)
        mapped = bases > 0
        if mapped.all():
            return _copy(bases + offsets, length), numbers[:0]
        rows = buffers.empty((len(numbers), length), np.uint8)
        if mapped.any():
            rows[mapped] = _copy((bases + offsets)[mapped], length)
        return rows, np.flatnonzero(~mapped)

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
        for number in numbers[self.bases[numbers] == _UNTRIED].tolist():
            self._map(number)
        return self.bases[numbers]

    def _map(self, number: int) -> None:
        size = self._files.sizes.item(number)
        with BUDGET.lock:
            if self.bases[number] != _UNTRIED:
                return
            base, self._arena = None, self._arena or Arena(self.sizes)
            if self._arena.has_room(size):
                with opened(self._files, number) as descriptor:
                    base = self._arena.map(descriptor, size, self._scattered)
            self.bases[number] = base or _REFUSED
            if base:
                self.mapped += 1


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
    """Rows of one length, end to end in each file. Once all are mapped, a read is one sum."""

    def __init__(self, mappings: Mappings, offsets: Indices, counts: Indices, length: int) -> None:
        self._mappings, self._offsets, self._length = mappings, offsets, length
        self._counts, self._filled = counts.astype(np.uint64), np.flatnonzero(counts)
        if (offsets < 0).any() or (offsets + counts * length > mappings.sizes).any():
            raise IndexError("A table lies outside its file.")
        self._settled: tuple[Window, Indices] | None = None

    def take(self, numbers: Indices, rows: Indices) -> Array | None:
        """A row for each file number and row number, or None while some file is unmapped."""
        if self._settled is None and self._mappings.mapped == len(self._filled):
            self._settled = self._settle()
        if self._settled is None:
            return None
        window, distances = self._settled
        if np.count_nonzero(rows.view(np.uint64) >= self._counts[numbers]):  # negatives too
            raise IndexError("A row lies outside its file.")
        return window.copy(distances[numbers] + rows * self._length)

    def _settle(self) -> tuple[Window, Indices] | None:
        """A window over all the rows, and how far into it those of each file start."""
        bases, filled = self._mappings.bases, self._filled
        if not (len(filled) and (bases[filled] > 0).all()):
            return None
        starts = bases + self._offsets
        last_rows = starts + (self._counts.astype(np.int64) - 1) * self._length
        window = Window(starts[filled], int(last_rows[filled].max()), self._length)
        return window, starts - window.low


def _copy(addresses: Indices, length: int) -> Array:
    window = Window(addresses, addresses.item(addresses.argmax()), length)
    return window.copy(addresses - window.low)


def _lowest(values: Indices) -> int:
    return values.item(values.argmin())  # three times as fast as min() on a batch
