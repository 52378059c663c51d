"""Batches whose samples are all of one group. Saved states rely on this order.

Each group is a queue, shuffled for the epoch and cut into batches, and the batches of all groups
are shuffled together. A group's batches always come from the front of its queue. So a resume with
another batch size can cut what is left anew, given the sizes that the epoch has had so far.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from pipelines.core.errors import ConfigError, counted
from pipelines.core.hashing import key_of
from pipelines.core.protocols import Indices
from pipelines.core.ranks import Placement
from pipelines.core.steps import Step
from pipelines.plan.batchers import Measured, by_class, epoch_key
from pipelines.plan.laid_batches import RemainingBatches, dealt_from
from pipelines.plan.order import InOrder
from pipelines.plan.permutation import permute
from pipelines.plan.plan import PlanSettings
from pipelines.plan.tails import NO_RECUTS, Recuts


class GroupedPlan:
    layout: str | None = None

    def __init__(self, settings: PlanSettings, samples: Measured, seat: Placement) -> None:
        assert samples.groups is not None
        self._settings, self._samples, self._seat = settings, samples, seat
        self._groups, self._sizes = samples.groups, np.bincount(samples.groups)
        self._queued: tuple[int, Indices] | None = None
        if not self.remaining(0).steps:
            raise ConfigError(
                f"An epoch has no steps: the groups of loader.group_by do not give a full batch of "
                f"{settings.batch_size} to each of {counted(seat.world_size, 'rank')}.\nLower "
                "loader.batch_size, or pass sharding.tail=even and loader.drop_last=false."
            )

    def delivered(self, epoch: int) -> int:
        return self.remaining(epoch).end

    def remaining(self, epoch: int, done: int = 0, recuts: Recuts = NO_RECUTS) -> RemainingBatches:
        size = self._settings.batch_size
        sizes = recuts.batch_sizes if done else ()
        if not sizes or sizes[-1][1] != size:
            recuts = Recuts(done, (*sizes, (done, size)))
        taken, batches = np.zeros_like(self._sizes), None
        for start, size in recuts.batch_sizes:
            if batches:
                before = np.clip(start - batches.edges[:-1], 0, np.diff(batches.edges))
                np.add.at(taken, batches.groups, before)
            batches = self._batches(epoch, taken, start, size)
        assert batches
        return dealt_from(batches, self._seat, self._settings.tail, done, recuts)

    def _queues(self, epoch: int) -> Indices:
        """The positions of the samples, group by group."""
        if self._queued is None or self._queued[0] != epoch:
            if self._settings.order == InOrder():
                self._queued = epoch, np.argsort(self._groups, kind="stable")
            else:
                self._queued = epoch, by_class(self._groups, epoch_key(self._settings, epoch))
        return self._queued[1]

    def _batches(self, epoch: int, taken: Indices, start: int, size: int) -> "_GroupBatches":
        """Of what is left when so many samples have been `taken` from each queue."""
        left, queues = self._sizes - taken, partial(self._queues, epoch)
        counts = left // size if self._settings.tail == "drop" else -(-left // size)
        groups = np.repeat(np.arange(len(counts)), counts)
        within = (np.arange(len(groups)) - (np.cumsum(counts) - counts)[groups]) * size
        firsts = (np.cumsum(self._sizes) - left)[groups] + within
        if self._settings.order == InOrder():
            turns = queues()[firsts]
        else:
            key = key_of(epoch_key(self._settings, epoch), "order", start)
            turns = permute(np.arange(len(groups)), max(1, len(groups)), key)
            turns = turns[np.lexsort((turns, groups))]
        order = np.argsort(turns)
        edges = start + np.append(0, np.cumsum(np.minimum(left[groups] - within, size)[order]))
        filled = size if self._settings.tail == "pad" else 0
        return _GroupBatches(
            self._samples, epoch, queues, groups[order], firsts[order], edges, filled
        )


class _GroupBatches(NamedTuple):
    samples: Measured
    epoch: int
    queues: Callable[[], Indices]
    """Counting steps takes no shuffle of the samples."""
    groups: Indices
    firsts: Indices
    """Where each batch starts among the queues."""
    edges: Indices
    filled: int
    """The size to which a short batch is filled with repeats of its samples."""

    def step(self, start: int, stop: int, repeat: int | None) -> Step:
        batch, count = self.edges.searchsorted(start, "right") - 1, stop - start
        rounds, places = np.divmod(np.arange(max(count, self.filled)), count)
        positions = self.queues()[self.firsts[batch] + start - self.edges[batch] + places]
        repeats = None if repeat is None else rounds + repeat * (rounds[-1] + 1)
        return self.samples.step(self.epoch, positions, repeats)
