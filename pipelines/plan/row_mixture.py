"""A mix by tokens: each source is packed on its own, and a mixture draws the rows.

Rows differ in how full they are. So a lap takes from the emptier and the fuller ones in turn, and
any run of a source's rows holds very nearly its mean. Saved states rely on this order.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from pipelines.core.hashing import hashed, key_of
from pipelines.core.protocols import Indices
from pipelines.core.steps import PackedStep, Pieces, Step
from pipelines.plan.mixture import Mixture, by_group_and_lap
from pipelines.plan.order import InOrder, Order
from pipelines.plan.packing import Packing
from pipelines.plan.permutation import permute_each
from pipelines.plan.schedule import Stage
from pipelines.plan.selection import Selection, SizeOnly
from pipelines.plan.subsets import Members

_MOST_STRATA_BITS = 6


class PackedSource(NamedTuple):
    indices: Indices
    """Of its samples, in the mix."""
    packing: Packing


class RowMixture(Mixture):
    """The rows of all sources are numbered one after another."""

    def __init__(
        self,
        sources: list[PackedSource],
        weights: list[int],
        size: int,
        order: Order,
        seed: int,
        later: Sequence[Stage],
    ) -> None:
        self._sources = sources
        self._firsts = np.cumsum([0, *(len(each.packing) for each in sources)])
        groups = [Members.between(range(*self._firsts[n : n + 2])) for n in range(len(sources))]
        super().__init__(
            Selection(SizeOnly(self._firsts[-1])), groups, weights, size, order, seed, later
        )
        self._by_fill = [each.packing.by_fill() for each in sources]

    def name_for(self, groups: int, stages: int) -> str:
        return f"by=tokens {super().name_for(groups, stages)}"

    def key_of_lap(self, number: int, lap: int) -> int:
        """Without a shuffle, every lap has the same rows in the same order."""
        return 0 if self._order == InOrder() else super().key_of_lap(number, lap)

    def count(self, epoch: int) -> int:
        spans = zip(*(each.tolist() for each in self.turns_around(epoch)), strict=True)
        return sum(
            self._ended_before(number, after) - self._ended_before(number, before)
            for number, (before, after) in enumerate(spans)
            if after > before
        )

    def samples_in(self, epoch: int, dropped: Indices) -> int:
        if not len(dropped):
            return self.count(epoch)
        rows, laps = self.samples(epoch, dropped)
        last = self._filled({}, Step(epoch, rows, None, laps))
        return self.count(epoch) - int(last.pieces.is_last.sum())

    def filler(self, epoch: int) -> Callable[[Step], PackedStep]:
        return partial(self._filled, {})

    def _ended_before(self, number: int, turn: int) -> int:
        indices, packing = self._sources[number]
        lap, place = divmod(turn, len(packing))
        rows = self._arranged(number, np.arange(place), self.key_of_lap(number, lap))
        return lap * len(indices) + packing.samples_ending_in(rows)

    def _arranged(self, number: int, places: Indices, key: int) -> Indices:
        firsts, sizes = self._by_fill[number]
        ends = np.cumsum(sizes)
        ranks = _stratified(places, int(ends[-1]), key)
        runs = ends.searchsorted(ranks, "right")
        rows: Indices = ranks + (firsts - ends + sizes)[runs]
        return rows

    def _filled(self, sorted_for: dict[int, tuple[int, Indices]], rows: Step) -> PackedStep:
        """`sorted_for` keeps each source's latest lap, with the samples as they fill its rows."""
        assert rows.laps is not None
        parts, numbers = [], self._firsts.searchsorted(rows.indices, "right") - 1
        for number, lap, places in by_group_and_lap(numbers, rows.laps):
            indices, packing = self._sources[number]
            if number not in sorted_for or sorted_for[number][0] != lap:
                key = key_of(self.key_of_lap(number, lap), "samples")
                sorted_for[number] = lap, packing.sorted(key)
            own_rows = rows.indices[places] - self._firsts[number]
            positions, pieces = packing.pieces(own_rows, sorted_for[number][1])
            parts.append([indices[positions], *pieces._replace(rows=places[pieces.rows])])
        table = np.concatenate(parts, axis=1)
        indices, *columns = table[:, np.argsort(table[1], kind="stable")]
        pieces = Pieces(*columns)
        step = rows.part(pieces.rows)
        # A sample's rows spread over many epochs, so its random draws go by its lap alone.
        return PackedStep(0, indices, step.repeats, step.laps, pieces=pieces)


def _stratified(places: Indices, size: int, key: int) -> Indices:
    """A permutation that cuts 0..size-1 into strata, and takes a random one from each in turn."""
    bits = min(_MOST_STRATA_BITS, size.bit_length() // 2)
    strata = 1 << bits
    # With their bits reversed, any consecutive turns are spread evenly over the strata.
    of_turn = np.array([int(f"{turn:0{bits}b}"[::-1], 2) for turn in range(strata)])
    sizes = size // strata + (of_turn < size % strata)
    rounds, turns = np.divmod(places, strata)
    # Or a rank would always get the same strata. The last round has only the longer ones.
    shifts = (hashed(key, rounds) % np.uint64(strata)).astype(np.int64)
    own = of_turn[turns] ^ np.where(rounds < size // strata, shifts, 0)
    within = permute_each(rounds, sizes[own], hashed(key_of(key, "strata"), own))
    ranks: Indices = (np.cumsum(sizes) - sizes)[own] + within
    return ranks
