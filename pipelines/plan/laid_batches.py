"""An epoch as batches of any sizes, laid end to end and dealt to the ranks in turn.

`done` counts the samples in them, so any number of ranks can go on from it.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Protocol

import numpy as np

from pipelines.core.protocols import Indices, Tail
from pipelines.core.ranks import Placement
from pipelines.core.steps import Step
from pipelines.plan.tails import Recuts


class Arrangement(Protocol):
    """The batches of one epoch."""

    @property
    def edges(self) -> Indices:
        """How many samples lie before each batch, and before the end."""

    def step(self, start: int, stop: int, repeat: int | None) -> Step:
        """Of a batch or a part of one. Where the tail pads, `repeat` is 0 for a real one."""


def dealt_from(
    arrangement: Arrangement, seat: Placement, tail: Tail, done: int, recuts: Recuts
) -> "RemainingBatches":
    going_on = _cut_from(arrangement, seat, tail, recuts)
    step_edges = going_on.edges[:: seat.world_size]
    step = int(step_edges.searchsorted(done))
    if step < len(step_edges) and step_edges[step] == done:  # saved on as many ranks
        return replace(going_on, first_step=step)
    return _cut_from(arrangement, seat, tail, recuts._replace(cut_at=done))


def _cut_from(
    arrangement: Arrangement, seat: Placement, tail: Tail, recuts: Recuts
) -> "RemainingBatches":
    """The rest of an epoch, cut anew for these ranks."""
    edges = arrangement.edges
    edges = np.append(recuts.cut_at, edges[edges > recuts.cut_at])
    ranks, batches = seat.world_size, len(edges) - 1
    steps = batches // ranks if tail == "drop" else -(-batches // ranks)
    if tail == "even" and edges[-1] - edges[0] < steps * ranks:
        tail = "pad"
    elif tail == "even":
        edges = _with_more_cuts(edges, steps * ranks - batches, batches % ranks)
    return RemainingBatches(arrangement, edges, seat, steps, tail, recuts)


@dataclass(frozen=True)
class RemainingBatches:
    arrangement: Arrangement
    edges: Indices
    seat: Placement
    steps: int
    tail: Tail
    recuts: Recuts
    first_step: int = 0

    @property
    def end(self) -> int:
        """The `done` that its last step reaches."""
        return int(self.edges[min(self.steps * self.seat.world_size, len(self.edges) - 1)])

    def _batches(self) -> range:
        rank, ranks = self.seat
        stop = len(self.edges) - 1 if self.tail == "uneven" else self.steps * ranks
        return range(self.first_step * ranks + rank, stop, ranks)

    def __len__(self) -> int:
        return len(self._batches())

    def blocks(self) -> None:
        return None

    def done_after(self, steps: int) -> int | None:
        step = self.first_step + steps
        return int(self.edges[step * self.seat.world_size]) if step < self.steps else None

    def __iter__(self) -> Iterator[Step]:
        for number in self._batches():
            repeat, batch = divmod(number, len(self.edges) - 1)
            start, stop = self.edges[batch : batch + 2].tolist()
            yield self.arrangement.step(start, stop, repeat if self.tail == "pad" else None)


def _with_more_cuts(edges: Indices, more: int, last: int) -> Indices:
    """Halves the largest of the `last` batches, or of more if those have too few samples."""
    if not more:
        return edges
    while edges[-1] - edges[-1 - last] < last + more:
        last += 1
    batches = [(start - stop, start) for start, stop in pairwise(edges[-1 - last :].tolist())]
    heapq.heapify(batches)
    cuts = []
    for _ in range(more):
        negative_size, start = heapq.heappop(batches)
        half = -negative_size // 2
        cuts.append(start + half)
        heapq.heappush(batches, (-half, start))
        heapq.heappush(batches, (negative_size + half, start + half))
    return np.sort(np.append(edges, cuts))
