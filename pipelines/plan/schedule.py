"""Which group each draw of a mixture goes to. Saved states rely on these values never changing.

The draws of all epochs form one endless sequence. Arithmetic alone tells which group draw t goes
to, and how many draws that group has had, so nothing needs to be counted or stored.
"""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from pipelines.core.hashing import hashed, key_of
from pipelines.core.protocols import Array, Indices


class Stage(NamedTuple):
    at: int
    """Its first draw."""
    weights: list[int]
    """One for each group."""

    @property
    def groups(self) -> Indices:
        """Those that it draws from."""
        return np.flatnonzero(self.weights)

    @property
    def shares(self) -> list[int]:
        return [weight for weight in self.weights if weight]


class DrawSchedule:
    """The first stage begins at 0. No draw depends on a stage that begins after it."""

    def __init__(self, stages: Sequence[Stage], jitter: int | None) -> None:
        self.stages, self._jitter = list(stages), jitter
        self._starts = np.array([stage.at for stage in stages])

    def __getitem__(self, draws: Indices) -> tuple[Indices, Indices]:
        """The group of each draw, and the number of draws that this group has had before."""
        numbers = self._starts.searchsorted(draws, "right") - 1
        groups, turns = np.empty_like(draws), np.empty_like(draws)
        for number in range(numbers.min(), numbers.max() + 1):
            stage, within = self.stages[number], numbers == number
            own, since = _scheduled(draws[within] - stage.at, stage.shares, self._jitter_of(stage))
            groups[within] = stage.groups[own]
            turns[within] = since + self._turns_at_starts[number][groups[within]]
        return groups, turns

    def turns_before(self, draw: int) -> Indices:
        """How many of the draws before this one each group has had."""
        number = int(self._starts.searchsorted(draw, "right")) - 1
        return self._turns_at_starts[number] + self._turns_within(self.stages[number], draw)

    @cached_property
    def _turns_at_starts(self) -> list[Indices]:
        turns = [np.zeros(len(self.stages[0].weights), np.int64)]
        for stage, following in pairwise(self.stages):
            turns.append(turns[-1] + self._turns_within(stage, following.at))
        return turns

    def _turns_within(self, stage: Stage, draw: int) -> Indices:
        turns = np.zeros(len(stage.weights), np.int64)
        turns[stage.groups] = _apportioned(draw - stage.at, stage.shares, 0, self._division(stage))
        return turns

    def _division(self, stage: Stage) -> "_Division":
        return partial(_as_scheduled, self._jitter_of(stage))

    def _jitter_of(self, stage: Stage) -> int | None:
        return key_of(self._jitter, stage.at) if stage.at and self._jitter else self._jitter


class Quotas(DrawSchedule):
    """For an order that needs only `turns_before`, and no single draw."""

    def _division(self, stage: Stage) -> "_Division":
        return _in_proportion


_Division = Callable[[int, int, int, int], int]
"""Of the draws, the left half's weight, both halves', and the right half's first group: the
draws of the left half."""


def _apportioned(draws: int, weights: list[int], first: int, divide: _Division) -> list[int]:
    """How many of the first draws each group gets. More draws never give a group fewer."""
    if len(weights) == 1:
        return [draws]
    half = len(weights) // 2
    of_left = divide(draws, sum(weights[:half]), sum(weights), first + half)
    return [
        *_apportioned(of_left, weights[:half], first, divide),
        *_apportioned(draws - of_left, weights[half:], first + half, divide),
    ]


def _in_proportion(draws: int, left: int, total: int, middle: int) -> int:
    return draws * left // total


def _as_scheduled(jitter: int | None, draws: int, left: int, total: int, middle: int) -> int:
    turns, lighter = np.array([draws], object), min(left, total - left)
    number, lateness = _lighter_draw(turns, lighter, total, np.array([middle]), jitter)
    of_lighter = int(number[0]) + int(lateness[0] > 0)
    return of_lighter if left == lighter else draws - of_lighter


def _scheduled(draws: Indices, weights: list[int], jitter: int | None) -> tuple[Indices, Indices]:
    """The groups are halved again and again, and each draw goes to one of the halves."""
    exact = np.int64 if sum(weights) < 1 << 31 else object
    edges, turns = np.cumsum([0, *weights]).astype(exact), draws.astype(exact)
    low, high = np.zeros_like(draws), np.full_like(draws, len(weights))
    while len(at := np.flatnonzero(high - low > 1)):
        middle = (low[at] + high[at]) // 2
        left, total = edges[middle] - edges[low[at]], edges[high[at]] - edges[low[at]]
        lighter = np.minimum(left, total - left)
        number, lateness = _lighter_draw(turns[at], lighter, total, middle, jitter)
        turns[at] = np.where(lateness == 0, number, turns[at] - number - (lateness > 0))
        goes_left = (lateness == 0) == (left == lighter)
        low[at] = np.where(goes_left, low[at], middle)
        high[at] = np.where(goes_left, middle, high[at])
    return low, turns.astype(np.int64)


def _lighter_draw(
    turns: Array, lighter: Array | int, total: Array | int, middle: Indices, jitter: int | None
) -> tuple[Array, Array]:
    """The number of the lighter half's draw in each turn's stretch, and the turn's lead on it.

    That half gets one draw in each of as many equal stretches, at a place that `jitter` picks: a
    fixed one would tie a group to certain ranks.
    """
    place = turns % total
    stretch = place * lighter // total
    chosen, stop = (-(-each * total // lighter) for each in (stretch, stretch + 1))
    number = turns // total * lighter + stretch
    if jitter is not None:
        chance = hashed(hashed(jitter, middle), number.astype(np.int64)) >> np.uint64(1)
        chosen += chance.astype(np.int64).astype(turns.dtype) % (stop - chosen)
    return number, place - chosen
