"""Turns the ranges that samples need into the ranges that are worth a request."""

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.fetcher.objects import BRIDGED_BYTES, LARGEST_REQUEST

# Its pieces need not be joined afterwards, but a batch that needs it waits for all of it.
_LARGEST_WHOLE = 1100 << 20


def merged(sizes: Indices, numbers: Indices, starts: Indices, stops: Indices) -> Indices:
    """Rows of file number, start and stop, in which neighbours are one.

    They also reach to the ends of a file where those are near. So what lies between samples is
    fetched with them, and the file is whole once all its samples have been read.
    """
    is_filled = stops > starts
    numbers, starts, stops = numbers[is_filled], starts[is_filled], stops[is_filled]
    if not len(numbers):
        return np.empty((0, 3), np.int64)
    ends = sizes[numbers]
    starts = np.where(starts <= BRIDGED_BYTES, 0, starts)
    stops = np.where(ends - stops <= BRIDGED_BYTES, ends, stops)
    # On one line, with the files far enough apart never to be bridged.
    shifts = numbers * (int(ends.max()) + 2 * BRIDGED_BYTES)
    order = np.argsort(starts + shifts)
    numbers, shifts = numbers[order], shifts[order]
    starts, stops = starts[order] + shifts, np.maximum.accumulate(stops[order] + shifts)
    is_first = np.append(True, starts[1:] - stops[:-1] > BRIDGED_BYTES)
    is_last = np.roll(is_first, -1)
    table = [numbers[is_first], (starts - shifts)[is_first], (stops - shifts)[is_last]]
    return np.stack(table, axis=1)


class LargePieces:
    """Whole files, or else the largest requests. It gives out each of these once."""

    def __init__(self, sizes: Indices) -> None:
        self._sizes = sizes
        self._lengths = np.where(sizes <= _LARGEST_WHOLE, np.maximum(sizes, 1), LARGEST_REQUEST)
        counts = -(-sizes // self._lengths)
        self._stops = np.cumsum(counts)
        self._firsts = self._stops - counts
        self._is_given = np.zeros(counts.sum(), bool)

    @property
    def are_all_given(self) -> bool:
        return bool(self._is_given.all())

    def all(self) -> Indices:
        (numbers,) = self._sizes.nonzero()
        return self.new_under(np.stack([numbers, 0 * numbers, self._sizes[numbers]], axis=1))

    def new_under(self, ranges: Indices) -> Indices:
        numbers, starts, stops = ranges.T
        firsts, lasts = starts // self._lengths[numbers], (stops - 1) // self._lengths[numbers]
        counts = lasts - firsts + 1
        within = np.arange(counts.sum()) - np.repeat(np.cumsum(counts) - counts, counts)
        pieces = np.unique(np.repeat(self._firsts[numbers] + firsts, counts) + within)
        pieces = pieces[~self._is_given[pieces]]
        self._is_given[pieces] = True
        numbers = self._stops.searchsorted(pieces, "right")
        starts = (pieces - self._firsts[numbers]) * self._lengths[numbers]
        stops = np.minimum(starts + self._lengths[numbers], self._sizes[numbers])
        return np.stack([numbers, starts, stops], axis=1)
