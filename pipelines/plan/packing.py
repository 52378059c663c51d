"""Packs samples into rows of one width. Saved states rely on this order.

The rows are first-fit decreasing over the counts of each length, so there are as many in every
epoch. Which samples of a length fill them changes, and the plan orders rows as it would samples.
A sample stays whole, unless it is longer than a row: then it fills rows, and its rest is packed.
"""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipelines.core.protocols import Indices, Tail
from pipelines.core.ranks import Placement
from pipelines.core.steps import PackedStep, Pieces, Step
from pipelines.plan.batchers import Measured, by_class, epoch_key
from pipelines.plan.plan import Plan, PlanSettings, RemainingSteps
from pipelines.plan.selection import Selection, SizeOnly

_Pattern = list[tuple[int, int]]
"""For each length in like rows: where its samples start among the sorted, and how many a row."""


class PackedPlan:
    def __init__(
        self, settings: PlanSettings, samples: Measured, width: int, place: Placement
    ) -> None:
        self._settings, self._samples, self._width = settings, samples, width
        full_rows, rests = np.divmod(samples.lengths, width)
        self._long = np.flatnonzero(full_rows)
        self._long_ends = np.append(0, np.cumsum(full_rows[self._long]))
        # An empty sample takes one place, so that it too comes once.
        self._rests = np.where(samples.lengths == 0, 1, rests)
        self._patterns, counts = _patterns(np.bincount(self._rests).tolist(), width)
        self._pattern_starts = np.cumsum([self._long_ends[-1], *counts]).tolist()
        self._rows = Plan(settings, Selection(SizeOnly(self._pattern_starts[-1])), place)
        self.layout = self._rows.layout

    def delivered(self, epoch: int) -> int:
        """A sample counts where its last piece is."""
        rows = self._rows.dropped(epoch)
        if not len(rows):
            return len(self._samples.lengths)
        _, pieces = self.pieces(rows, self.sorted(epoch))
        return len(self._samples.lengths) - int(pieces.is_last.sum())

    def remaining(self, epoch: int, done: int = 0, cut_at: int = 0) -> "RemainingPackedSteps":
        return RemainingPackedSteps(self, self._samples, self._rows.remaining(epoch, done))

    def sorted(self, epoch: int) -> Indices:
        return by_class(self._rests, epoch_key(self._settings, epoch))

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
        lengths = self._samples.lengths[positions]
        starts = np.where(starts[places] < 0, lengths // width * width, starts[places])
        stops = np.minimum(starts + width, lengths)
        return positions, Pieces(places, starts, stops, lengths)


@dataclass(frozen=True)
class RemainingPackedSteps:
    plan: PackedPlan
    samples: Measured
    rows: RemainingSteps
    cut_at = 0

    @property
    def steps(self) -> int:
        return self.rows.steps

    @property
    def tail(self) -> Tail:
        return self.rows.tail

    def __len__(self) -> int:
        return len(self.rows)

    def blocks(self) -> None:
        return None

    def done_after(self, steps: int) -> int | None:
        return self.rows.done_after(steps)

    def __iter__(self) -> Iterator[Step]:
        by_length = self.plan.sorted(self.rows.epoch)
        for rows in self.rows:
            positions, pieces = self.plan.pieces(rows.indices, by_length)
            repeats = None if rows.repeats is None else rows.repeats[pieces.rows]
            step = self.samples.step(rows.epoch, positions, repeats)
            yield PackedStep(step.epoch, step.indices, step.repeats, step.laps, pieces=pieces)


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
