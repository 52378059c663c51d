"""Draws from groups of samples by weight. Saved states rely on these values never changing."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from pipelines.core.hashing import key_of
from pipelines.core.protocols import Indices
from pipelines.plan.lanes import InLanes
from pipelines.plan.order import InOrder, Order
from pipelines.plan.schedule import DrawSchedule, Quotas, Stage
from pipelines.plan.selection import STAND_INS, Selection, SizeOnly
from pipelines.plan.subsets import Members


class Mixture(Selection):
    """Each group is gone through completely, in a new order each lap, before any of it repeats.

    `weights` hold until the first of the `later` stages. An empty group has none.
    """

    is_fixed = False
    _schedule_kind = DrawSchedule

    def __init__(
        self,
        whole: Selection,
        groups: list[Members],
        weights: list[int],
        size: int,
        order: Order,
        seed: int,
        later: Sequence[Stage] = (),
    ) -> None:
        super().__init__(whole.source, whole.members, whole.name)
        self.groups, self._size, self._order = groups, size, order
        self._key, stages = key_of(seed, "mixture"), [Stage(0, weights), *later]
        self.schedule = self._schedule_kind(stages, None if order == InOrder() else self._key)
        self.name = f"{whole.name} {self.name_for(len(groups), len(later))}".strip()
        # A group's order depends neither on the stages, nor on the groups that were added for them.
        self._names: dict[int, int | str] = {n: f"later {n}" for n in range(len(groups))}
        self._names |= {number: at for at, number in enumerate(stages[0].groups.tolist())}

    def __len__(self) -> int:
        return self._size

    def name_for(self, groups: int, stages: int) -> str:
        """For saved states: of the mixture with only so many groups and later stages."""
        first, *later = self.schedule.stages
        filled = [number for number in range(groups) if len(self.groups[number])]
        sizes = (len(self.groups[number]) for number in filled)
        name = f"mixture={key_of(*(first.weights[n] for n in filled), *sizes) >> 32:08x}"
        begun = [(each.at, each.groups.tolist(), each.shares) for each in later[:stages]]
        return f"{name} stages={key_of(str(begun)) >> 32:08x}" if begun else name

    def fitted(self, order: Order) -> Order:
        """Their numbers are the epoch's order already."""
        return InOrder()

    def stand_ins(self) -> Indices:
        """A source with a weight of 0 gives none."""
        groups = [self.groups[n] for n in self.schedule.stages[0].groups[:STAND_INS]]
        return np.concatenate([group.spread(STAND_INS // len(groups)) for group in groups])

    def for_sharding(self) -> Any:
        return SizeOnly(self._size)

    def samples(self, epoch: int, numbers: Indices) -> tuple[Indices, Indices]:
        return self._drawn(*self.schedule[epoch * self._size + numbers])

    def turns_around(self, epoch: int) -> tuple[Indices, Indices]:
        """How many draws each group has had before an epoch, and after it."""
        before, after = (self.schedule.turns_before(e * self._size) for e in (epoch, epoch + 1))
        return before, after

    def key_of_lap(self, number: int, lap: int) -> int:
        return key_of(self._key, self._names[number], lap)

    def _arranged(self, number: int, places: Indices, key: int) -> Indices:
        return self._order.arrange(places, len(self.groups[number]), key)

    def _drawn(self, groups: Indices, turns: Indices) -> tuple[Indices, Indices]:
        """The sample and the lap of each group's draw with that number."""
        laps, places = np.divmod(turns, self._sizes[groups])
        indices = np.empty_like(turns)
        for number, lap, alike in by_group_and_lap(groups, laps):
            arranged = self._arranged(number, places[alike], self.key_of_lap(number, lap))
            indices[alike] = self.groups[number][arranged]
        return indices, laps

    @cached_property
    def _sizes(self) -> Indices:
        return np.array(list(map(len, self.groups)))


class MixtureInBlocks(Mixture):
    """Lists an epoch's draws group by group and block by block, for the plan to put in lanes."""

    _order: InLanes
    _schedule_kind = Quotas

    def fitted(self, order: Order) -> Order:
        return self._order.for_draws()

    def samples(self, epoch: int, numbers: Indices) -> tuple[Indices, Indices]:
        before, after = self.turns_around(epoch)
        stops = np.cumsum(after - before)
        groups = stops.searchsorted(numbers, "right")
        return self._drawn(groups, numbers + (after - stops)[groups])

    def _arranged(self, number: int, places: Indices, key: int) -> Indices:
        return self._orders[number].by_block(places, len(self.groups[number]), key)

    @cached_property
    def _orders(self) -> dict[int, InLanes]:
        return {n: self._order.among(group) for n, group in enumerate(self.groups) if len(group)}


def mixture_in(order: Order) -> type[Mixture]:
    return MixtureInBlocks if isinstance(order, InLanes) else Mixture


def by_group_and_lap(groups: Indices, laps: Indices) -> Iterator[tuple[int, int, Indices]]:
    """Each pair that occurs, with its positions."""
    by_lap = np.lexsort((laps, groups))
    changes = (np.diff(groups[by_lap]) != 0) | (np.diff(laps[by_lap]) != 0)
    for alike in np.split(by_lap, np.flatnonzero(changes) + 1):
        yield int(groups[alike[0]]), int(laps[alike[0]]), alike
