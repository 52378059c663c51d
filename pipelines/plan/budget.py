"""Batches of similar lengths within a budget of tokens. Saved states rely on this order.

Samples are sorted by length and cut into batches. The cuts depend on the lengths alone, so every
epoch has as many batches, while samples of about one length change places and batches are shuffled.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pipelines.core.errors import ConfigError
from pipelines.core.hashing import key_of
from pipelines.core.protocols import Array, Indices
from pipelines.core.ranks import Placement
from pipelines.core.steps import Step
from pipelines.plan.batchers import Measured, by_class, epoch_key
from pipelines.plan.laid_batches import RemainingBatches, dealt_from
from pipelines.plan.permutation import permute
from pipelines.plan.plan import PlanSettings
from pipelines.plan.tails import NO_RECUTS, Recuts

# Lengths within one part in this many count as alike.
_FINENESS = 50
_GRADES = 16


class BudgetPlan:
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
        self.classes = _by_shortest_too(classes, samples, max_tokens)
        parts: list[Indices | slice] = [slice(None)]
        if (groups := samples.groups) is not None:
            self.classes = self.classes + groups * (int(self.classes.max()) + 1)
            ends = np.cumsum(np.unique(groups, return_counts=True)[1])
            parts = list(np.split(np.argsort(groups, kind="stable"), ends[:-1]))
        self._sizes = np.concatenate(
            [
                _batch_sizes(classes[own], samples.lengths[own], max_tokens, max_rows)
                for own in parts
            ]
        )
        self._arranged: _BudgetBatches | None = None
        if not self.remaining(0).steps:
            raise ConfigError(
                f"An epoch has no steps: its {len(self._sizes)} batches do not give one to each of "
                f"{seat.world_size} ranks.\nLower loader.max_tokens, or pass sharding.tail=even."
            )

    def delivered(self, epoch: int) -> int:
        return self.remaining(epoch).end

    def remaining(self, epoch: int, done: int = 0, recuts: Recuts = NO_RECUTS) -> RemainingBatches:
        if self._arranged is None or self._arranged.epoch != epoch:
            key = epoch_key(self.settings, epoch)
            order = permute(np.arange(len(self._sizes)), len(self._sizes), key_of(key, "order"))
            starts = np.cumsum(self._sizes) - self._sizes
            edges = np.append(0, np.cumsum(self._sizes[order]))
            self._arranged = _BudgetBatches(self, epoch, key, starts[order], edges)
        return dealt_from(self._arranged, self.seat, self.settings.tail, done, recuts)


@dataclass
class _BudgetBatches:
    plan: BudgetPlan
    epoch: int
    key: int
    starts: Indices
    """Where each batch starts among the sorted samples."""
    edges: Indices

    @cached_property
    def _sorted(self) -> Indices:
        return by_class(self.plan.classes, self.key)

    def step(self, start: int, stop: int, repeat: int | None) -> Step:
        batch = self.edges.searchsorted(start, "right") - 1
        positions = self._sorted[self.starts[batch] + start - self.edges[batch] :][: stop - start]
        repeats = None if repeat is None else np.full(len(positions), repeat)
        return self.plan.samples.step(self.epoch, positions, repeats)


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
