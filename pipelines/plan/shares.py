"""A share: the samples that one rank, or all ranks together, go through in an epoch."""

import numpy as np

from pipelines.core.hashing import key_of
from pipelines.core.protocols import Indices
from pipelines.plan.lanes import InLanes
from pipelines.plan.order import Order


class Joined:
    """Ranges laid end to end and ordered as one."""

    def __init__(self, ranges: list[range], order: Order) -> None:
        self._order = _within(order, ranges)
        self._starts = np.array([part.start for part in ranges], np.int64)
        self._sizes = np.array([len(part) for part in ranges], np.int64)
        self.size = int(self._sizes.sum())
        self.lanes = order if isinstance(order, InLanes) else None
        """Its order, if its positions take turns among lanes."""

    def samples(self, positions: Indices, key: int) -> Indices:
        arranged = self._order.arrange(positions, self.size, key)
        if len(self._starts) == 1:
            return arranged + int(self._starts[0])
        parts, offsets = _locate(arranged, self._sizes)
        return self._starts[parts] + offsets


class InTurn(Joined):
    """A batch from each range in turn while all have a whole one, then what is left of each."""

    def __init__(self, ranges: list[range], order: Order, batch_size: int) -> None:
        super().__init__(ranges, order)
        self._batch_size, self._orders = batch_size, [_within(order, [part]) for part in ranges]
        if len(ranges) > 1:
            self.lanes = None

    def samples(self, positions: Indices, key: int) -> Indices:
        batch_size, count = self._batch_size, len(self._sizes)
        taken_in_turn = int(self._sizes.min()) // batch_size * batch_size
        batches, offsets = np.divmod(positions, batch_size)
        turns, parts = np.divmod(batches, count)
        offsets += turns * batch_size

        left = positions >= taken_in_turn * count
        parts[left], offsets[left] = _locate(
            positions[left] - taken_in_turn * count, self._sizes - taken_in_turn
        )
        offsets[left] += taken_in_turn

        for part in np.unique(parts).tolist():
            inside, size = parts == part, int(self._sizes[part])
            offsets[inside] = self._orders[part].arrange(offsets[inside], size, key_of(key, part))
        return self._starts[parts] + offsets


def _within(order: Order, ranges: list[range]) -> Order:
    return order.within(ranges) if isinstance(order, InLanes) else order


def _locate(positions: Indices, sizes: Indices) -> tuple[Indices, Indices]:
    ends = np.cumsum(sizes)
    parts = np.searchsorted(ends, positions, side="right")
    return parts, positions - (ends - sizes)[parts]
