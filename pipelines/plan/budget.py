"""Batches of similar lengths within a budget of tokens. Saved states rely on this order.

Samples are sorted by length and cut into batches. The cuts depend on the lengths alone, so every
epoch has as many batches, while samples of about one length change places and batches are shuffled.
"""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

import numpy as np

from pipelines.core.errors import ConfigError
from pipelines.core.hashing import key_of
from pipelines.core.protocols import Array, Indices, Tail
from pipelines.core.ranks import Placement
from pipelines.core.steps import Step
from pipelines.plan.batchers import Measured, by_class, epoch_key
from pipelines.plan.permutation import permute
from pipelines.plan.plan import PlanSettings

# Lengths within one part in this many count as alike.
_FINENESS = 50
_GRADES = 16


class BudgetPlan:
    """An epoch is its batches laid end to end, and `done` counts the samples in them."""

    layout: str | None = None

    def __init__(
        self,
        settings: PlanSettings,
        samples: Measured,
        max_tokens: int,
        seat: Placement,
        max_rows: int | None = None,
    ) -> None:
        self.settings, self.samples, self.seat = settings, samples, seat
        classes = _classes(samples.lengths)
        self._sizes = _batch_sizes(classes, samples.lengths, max_tokens, max_rows)
        self.classes = _by_shortest_too(classes, samples, max_tokens)
        self._whole: RemainingBudgetSteps | None = None
        if not self.remaining(0).steps:
            raise ConfigError(
                f"An epoch has no steps: its {len(self._sizes)} batches do not give one to each of "
                f"{seat.world_size} ranks.\nLower loader.max_tokens, or pass sharding.tail=even."
            )

    def delivered(self, epoch: int) -> int:
        whole = self.remaining(epoch)
        return int(whole.edges[min(whole.steps * self.seat.world_size, len(whole.edges) - 1)])

    def remaining(self, epoch: int, done: int = 0, cut_at: int = 0) -> "RemainingBudgetSteps":
        if self._whole is None or self._whole.epoch != epoch:
            key = epoch_key(self.settings, epoch)
            order = permute(np.arange(len(self._sizes)), len(self._sizes), key_of(key, "order"))
            starts = np.cumsum(self._sizes) - self._sizes
            edges = np.append(0, np.cumsum(self._sizes[order]))
            self._whole = self._ended(epoch, _Arrangement(self, key, starts[order], edges), edges)
        going_on = self._from(self._whole, cut_at) if cut_at else self._whole
        step_edges = going_on.edges[:: self.seat.world_size]
        step = int(step_edges.searchsorted(done))
        if step < len(step_edges) and step_edges[step] == done:  # saved on as many ranks
            return replace(going_on, first_step=step)
        return self._from(self._whole, done)

    def _from(self, whole: "RemainingBudgetSteps", done: int) -> "RemainingBudgetSteps":
        """The rest of an epoch, cut anew for these ranks."""
        edges = whole.arrangement.edges
        return self._ended(whole.epoch, whole.arrangement, np.append(done, edges[edges > done]))

    def _ended(
        self, epoch: int, arrangement: "_Arrangement", edges: Indices
    ) -> "RemainingBudgetSteps":
        tail, ranks, batches = self.settings.tail, self.seat.world_size, len(edges) - 1
        steps = batches // ranks if tail == "drop" else -(-batches // ranks)
        if tail == "even" and edges[-1] - edges[0] < steps * ranks:
            tail = "pad"
        elif tail == "even":
            edges = _with_more_cuts(edges, steps * ranks - batches, batches % ranks)
        return RemainingBudgetSteps(epoch, arrangement, edges, self.seat, steps, tail, 0)


@dataclass
class _Arrangement:
    plan: BudgetPlan
    key: int
    starts: Indices
    """Where each batch starts among the sorted samples."""
    edges: Indices

    @cached_property
    def _sorted(self) -> Indices:
        return by_class(self.plan.classes, self.key)

    def positions(self, start: int, stop: int) -> Indices:
        batch = self.edges.searchsorted(start, "right") - 1
        return self._sorted[self.starts[batch] + start - self.edges[batch] :][: stop - start]


@dataclass(frozen=True)
class RemainingBudgetSteps:
    epoch: int
    arrangement: _Arrangement
    edges: Indices
    seat: Placement
    steps: int
    tail: Tail
    first_step: int

    @property
    def cut_at(self) -> int:
        return int(self.edges[0])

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
            positions = self.arrangement.positions(*self.edges[batch : batch + 2].tolist())
            repeats = np.full(len(positions), repeat) if self.tail == "pad" else None
            yield self.arrangement.plan.samples.step(self.epoch, positions, repeats)


def _classes(lengths: Indices) -> Array:
    """The longest are class 0."""
    ceilings, longest = [1], int(lengths.max())
    while ceilings[-1] < longest:
        ceilings.append(ceilings[-1] + 1 + ceilings[-1] // _FINENESS)
    if longest > len(lengths):  # a table of all lengths would take longer
        return (len(ceilings) - 1 - np.searchsorted(ceilings, lengths)).astype(np.uint16)
    of_length = len(ceilings) - 1 - np.searchsorted(ceilings, np.arange(longest + 1))
    classes: Array = of_length.astype(np.uint16)[lengths]
    return classes


def _by_shortest_too(classes: Array, samples: Measured, max_tokens: int) -> Array:
    """Spares padding in the shorter fields, in classes so large that batches will still vary."""
    if np.array_equal(samples.shortest, samples.lengths):
        return classes
    is_large = np.bincount(classes, samples.lengths) >= 4 * _GRADES * max_tokens
    grades = samples.shortest * _GRADES // (samples.lengths + 1) * is_large[classes]
    finer: Array = classes * _GRADES + grades.astype(np.uint16)
    return finer


def _batch_sizes(
    classes: Array, lengths: Indices, max_tokens: int, max_rows: int | None
) -> Indices:
    longest = np.ones(int(classes.max()) + 1, np.int64)
    np.maximum.at(longest, classes, lengths)
    sizes, counts, taken = np.minimum(max_tokens // longest, max_rows or max_tokens), [], 0
    for size, end in zip(sizes.tolist(), np.cumsum(np.bincount(classes)).tolist(), strict=True):
        counts.append(max(0, -(-(end - taken) // size)))
        taken += counts[-1] * size
    sizes = np.repeat(sizes, counts)
    sizes[-1] -= taken - len(classes)
    return sizes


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
