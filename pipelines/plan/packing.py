"""Packs samples into rows of one width. Saved states rely on this order.

The rows are first-fit decreasing over the counts of each length, so there are as many in every
epoch, and each holds as many tokens. Only which samples of a length fill them changes.
A sample stays whole, unless it is longer than a row: then it fills rows, and its rest is packed.
"""

from bisect import bisect_right

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.core.steps import Pieces
from pipelines.plan.batchers import by_class

_Pattern = list[tuple[int, int]]
"""For each length in like rows: where its samples start among the sorted, and how many a row."""


class Packing:
    """The rows that long samples fill come first, and then those of each pattern."""

    def __init__(self, lengths: Indices, width: int) -> None:
        self.lengths, self._width = lengths, width
        full_rows, rests = np.divmod(lengths, width)
        self._long = np.flatnonzero(full_rows)
        self._long_ends = np.append(0, np.cumsum(full_rows[self._long]))
        # An empty sample takes one place, so that it too comes once.
        self._rests = np.where(lengths == 0, 1, rests)
        self._patterns, counts = _patterns(np.bincount(self._rests).tolist(), width)
        self._pattern_starts = np.cumsum([self._long_ends[-1], *counts]).tolist()

    def __len__(self) -> int:
        return int(self._pattern_starts[-1])

    def sorted(self, key: int) -> Indices:
        """Decides which samples fill the rows."""
        return by_class(self._rests, key)

    def pieces(self, rows: Indices, by_length: Indices) -> tuple[Indices, Pieces]:
        """The positions of the samples in these rows, and their pieces."""
        width, members, starts = self._width, [], np.full(len(rows), -1)
        for at, row in enumerate(rows.tolist()):
            number = bisect_right(self._pattern_starts, row) - 1
            if number < 0:
                long = self._long_ends.searchsorted(row, "right") - 1
                members.append(self._long[long : long + 1])
                starts[at] = (row - self._long_ends[long]) * width
                continue
            like_rows = row - self._pattern_starts[number]
            spans = ((first + like_rows * count, count) for first, count in self._patterns[number])
            members.append(np.concatenate([by_length[a : a + count] for a, count in spans]))
        positions = np.concatenate(members)
        places = np.repeat(np.arange(len(rows)), [len(each) for each in members])
        lengths = self.lengths[positions]
        starts = np.where(starts[places] < 0, lengths // width * width, starts[places])
        stops = np.minimum(starts + width, lengths)
        return positions, Pieces(places, starts, stops, lengths)

    def by_fill(self) -> tuple[Indices, Indices]:
        """The first row and the size of each run of like rows, from the emptiest to the fullest."""
        ends = np.cumsum(np.bincount(self._rests)).tolist()
        fills = [
            sum(bisect_right(ends, first) * count for first, count in pattern)
            for pattern in self._patterns
        ]
        edges = np.array([0, *self._pattern_starts])
        order = np.argsort([self._width, *fills], kind="stable")
        return edges[order], np.diff(edges)[order]

    def samples_ending_in(self, rows: Indices) -> int:
        """A sample counts where its last piece is."""
        in_each = np.array([0, *(sum(count for _, count in each) for each in self._patterns)])
        runs = np.searchsorted(self._pattern_starts, rows, "right")
        last_rows = self._long_ends[1:][self._rests[self._long] == 0] - 1
        return int(in_each[runs].sum() + np.isin(rows, last_rows).sum())


def _patterns(counts: list[int], width: int) -> tuple[list[_Pattern], list[int]]:
    """Each way to fill a row, and how many rows are filled so."""
    firsts = np.cumsum([0, *counts]).tolist()
    available = [length for length, count in enumerate(counts) if count and length]
    patterns, rows = [], []
    while available:
        space, at, taken = width, len(available), []
        while (at := bisect_right(available, space, hi=at) - 1) >= 0:
            length = available[at]
            taken.append((at, length, min(counts[length], space // length)))
            space -= length * taken[-1][2]
        rows.append(min(counts[length] // count for _, length, count in taken))
        patterns.append([(firsts[length], count) for _, length, count in taken])
        for at, length, count in taken:
            firsts[length] += rows[-1] * count
            counts[length] -= rows[-1] * count
            if not counts[length]:
                del available[at]
    return patterns, rows
