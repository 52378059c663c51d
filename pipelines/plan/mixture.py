"""Draws from groups of samples by weight. Saved states rely on these values never changing.

The draws of all epochs form one endless sequence. Arithmetic alone tells which group draw t goes
to, and how many draws that group has had, so nothing needs to be counted or stored.
"""

import math
from collections.abc import Sequence
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np

from pipelines.core.hashing import hashed, key_of
from pipelines.core.protocols import Indices
from pipelines.plan.lanes import InLanes
from pipelines.plan.order import InOrder, Order
from pipelines.plan.selection import STAND_INS, Selection, SizeOnly
from pipelines.plan.subsets import Members

_FINEST_SHARE = 1 << 24


class Mixture(Selection):
    """Each group is gone through completely, in a new order each lap, before any of it repeats."""

    is_fixed = False

    def __init__(
        self,
        whole: Selection,
        groups: list[Members],
        weights: list[int],
        size: int,
        order: Order,
        seed: int,
    ) -> None:
        digest = key_of(*weights, *map(len, groups)) >> 32
        super().__init__(whole.source, whole.members, whole.name)
        self.name = f"{whole.name} mixture={digest:08x}".strip()
        self._groups = [group for group, weight in zip(groups, weights, strict=True) if weight]
        self._weights = [weight for weight in weights if weight]
        self._size, self._order, self._key = size, order, key_of(seed, "mixture")

    def __len__(self) -> int:
        return self._size

    def fitted(self, order: Order) -> Order:
        """Their numbers are the epoch's order already."""
        return InOrder()

    def stand_ins(self) -> Indices:
        """A source with a weight of 0 gives none."""
        groups = self._groups[:STAND_INS]
        return np.concatenate([group.spread(STAND_INS // len(groups)) for group in groups])

    def for_sharding(self) -> Any:
        return SizeOnly(self._size)

    def samples(self, epoch: int, numbers: Indices) -> tuple[Indices, Indices]:
        jitter = None if self._order == InOrder() else self._key
        groups, turns = _scheduled(epoch * self._size + numbers, self._weights, jitter)
        return self._drawn(groups, turns)

    def _arranged(self, number: int, places: Indices, key: int) -> Indices:
        return self._order.arrange(places, len(self._groups[number]), key)

    def _drawn(self, groups: Indices, turns: Indices) -> tuple[Indices, Indices]:
        """The sample and the lap of each group's draw with that number."""
        sizes = np.array([len(group) for group in self._groups])
        laps, places = np.divmod(turns, sizes[groups])
        by_lap = np.lexsort((laps, groups))
        changes = (np.diff(groups[by_lap]) != 0) | (np.diff(laps[by_lap]) != 0)
        indices = np.empty_like(turns)
        for alike in np.split(by_lap, np.flatnonzero(changes) + 1):
            number, lap = int(groups[alike[0]]), int(laps[alike[0]])
            group, key = self._groups[number], key_of(self._key, number, lap)
            indices[alike] = group[self._arranged(number, places[alike], key)]
        return indices, laps


class MixtureInBlocks(Mixture):
    """Lists an epoch's draws group by group and block by block, for the plan to put in lanes."""

    _order: InLanes

    def fitted(self, order: Order) -> Order:
        return self._order.for_draws()

    def samples(self, epoch: int, numbers: Indices) -> tuple[Indices, Indices]:
        before, after = (_apportioned(e * self._size, self._weights) for e in (epoch, epoch + 1))
        stops = np.cumsum(np.subtract(after, before))
        groups = stops.searchsorted(numbers, "right")
        return self._drawn(groups, numbers + (after - stops)[groups])

    def _arranged(self, number: int, places: Indices, key: int) -> Indices:
        return self._orders[number].by_block(places, len(self._groups[number]), key)

    @cached_property
    def _orders(self) -> list[InLanes]:
        return list(map(self._order.among, self._groups))


def mixture_in(order: Order) -> type[Mixture]:
    return MixtureInBlocks if isinstance(order, InLanes) else Mixture


def _apportioned(draws: int, weights: list[int]) -> list[int]:
    """How many of the first draws each group gets. More draws never give a group fewer."""
    if len(weights) == 1:
        return [draws]
    left, right = weights[: len(weights) // 2], weights[len(weights) // 2 :]
    of_left = draws * sum(left) // sum(weights)
    return _apportioned(of_left, left) + _apportioned(draws - of_left, right)


def _scheduled(draws: Indices, weights: list[int], jitter: int | None) -> tuple[Indices, Indices]:
    """The group of each draw, and the number of draws that this group has had before.

    The groups are halved again and again. The lighter half gets one draw in each of as many equal
    stretches, at a place that `jitter` picks: a fixed one would tie a group to certain ranks.
    """
    exact = np.int64 if sum(weights) < 1 << 31 else object
    edges, turns = np.cumsum([0, *weights]).astype(exact), draws.astype(exact)
    low, high = np.zeros_like(draws), np.full_like(draws, len(weights))
    while len(at := np.flatnonzero(high - low > 1)):
        middle = (low[at] + high[at]) // 2
        left, total = edges[middle] - edges[low[at]], edges[high[at]] - edges[low[at]]
        lighter, place = np.minimum(left, total - left), turns[at] % total
        stretch = place * lighter // total
        chosen, stop = (-(-each * total // lighter) for each in (stretch, stretch + 1))
        number = turns[at] // total * lighter + stretch
        if jitter is not None:
            chance = hashed(hashed(jitter, middle), number.astype(np.int64)) >> np.uint64(1)
            chosen += chance.astype(np.int64).astype(exact) % (stop - chosen)
        is_lighter = place == chosen
        turns[at] = np.where(is_lighter, number, turns[at] - number - (place > chosen))
        goes_left = is_lighter == (left == lighter)
        low[at] = np.where(goes_left, low[at], middle)
        high[at] = np.where(goes_left, middle, high[at])
    return low, turns.astype(np.int64)


def weights_by_size(sizes: list[int], temperature: float | None) -> list[int]:
    """A temperature above 1 favours the smaller groups."""
    if temperature is None or temperature == 1:
        return sizes
    shares = ((size / max(sizes)) ** (1 / temperature) for size in sizes)
    # Rounded, so that another machine's last digit does not give another order.
    return whole_weights([max(1e-6, round(share, 6)) for share in shares])


def whole_weights(weights: Sequence[float]) -> list[int]:
    """Whole numbers in the same proportions: exactly for weights such as 0.7 and 0.3."""
    exact = [Fraction(str(weight)) for weight in weights]
    scale = Fraction(math.lcm(*(each.denominator for each in exact)))
    scale = min(scale, Fraction(_FINEST_SHARE) / sum(exact))
    whole = [max(1, round(each * scale)) if each else 0 for each in exact]
    return [each // math.gcd(*whole) for each in whole]
