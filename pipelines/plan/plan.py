"""The plan of one rank: which samples make up each of its batches."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pipelines.core.errors import ConfigError, counted
from pipelines.core.hashing import hashed, key_of
from pipelines.core.protocols import Indices, Sharding, Tail
from pipelines.core.ranks import Placement
from pipelines.core.steps import Need, Step
from pipelines.plan.lanes import LANES, InLanes, dealt
from pipelines.plan.order import Order
from pipelines.plan.selection import Selection
from pipelines.plan.sharding import Interleaved
from pipelines.plan.shares import InTurn, Joined
from pipelines.plan.tails import NO_RECUTS, Cut, Recuts, cut_shares

# Enough to spread NumPy's cost per call, few enough to stay in the processor's cache.
_POSITIONS_AT_A_TIME = 16_384


@dataclass(frozen=True)
class PlanSettings:
    """All that decides the batches, apart from the source and the rank."""

    seed: int
    order: Order
    sharding: Interleaved | Sharding
    tail: Tail
    batch_size: int


class Plan:
    """Under `interleaved` the ranks take seats at one share. Otherwise each has its own.

    A point in an epoch is one number, `done`, equal on all ranks. It counts samples in the
    first case, which any ranks and batch size can go on from, and steps in the second, which
    only the same `layout` can.
    """

    def __init__(self, settings: PlanSettings, selection: Selection, place: Placement) -> None:
        self.settings, self._selection, self.size = settings, selection, len(selection)
        self.layout: str | None = None
        sharding, order = settings.sharding, selection.fitted(settings.order)
        in_turn = getattr(sharding, "in_turn", False)
        if isinstance(sharding, Interleaved):
            self._seat, self._seats = sharding.seat(place)
            self._number, shares = 0, [[range(self.size)]]
        else:
            self._seat, self._seats = 0, 1
            self._number = place.rank
            shares = sharding.shares(selection.for_sharding(), place.world_size)
            self.layout = _layout(settings, shares, self.size, place.world_size, in_turn)
        mine = shares[self._number]
        self._sizes = [sum(map(len, share)) for share in shares]
        self._share = InTurn(mine, order, settings.batch_size) if in_turn else Joined(mine, order)
        if not self.cuts()[0].steps:
            raise ConfigError(
                f"An epoch has no steps: {self.size:,} samples do not give a full batch of "
                f"{settings.batch_size} to each of {counted(place.world_size, 'rank')}.\n"
                "Lower loader.batch_size, or keep the rest with sharding.tail=even and "
                "loader.drop_last=false."
            )

    def cuts(self, done: int = 0) -> list[Cut]:
        """How each share goes on from `done`."""
        sizes = self._sizes if self.layout else [self.size - done]
        return cut_shares(sizes, self._seats, self.settings.batch_size, self.settings.tail)

    def remaining(self, epoch: int, done: int = 0, recuts: Recuts = NO_RECUTS) -> "RemainingSteps":
        """What is left of an epoch after `done`."""
        key = key_of(self.settings.seed, epoch, self._number)
        cut = self.cuts(done)[self._number]
        skipped, first = (0, done) if self.layout else (done, 0)
        return RemainingSteps(
            epoch,
            key,
            self._selection,
            self._share,
            cut,
            self._seat,
            skipped,
            first,
            not self.layout,
        )

    def delivered(self, epoch: int) -> int:
        return sum(cut.delivered for cut in self.cuts())

    def dropped(self, epoch: int) -> Indices:
        """What the tail leaves out of this rank's share."""
        remaining = self.remaining(epoch)
        return remaining.share.samples(
            np.arange(remaining.cut.delivered, remaining.cut.size), remaining.key
        )


@dataclass(frozen=True)
class RemainingSteps:
    """The steps of one rank from some point of an epoch to its end."""

    epoch: int
    key: int
    selection: Selection
    share: Joined
    cut: Cut
    seat: int
    skipped: int
    first_step: int
    counts_samples: bool
    recuts = NO_RECUTS

    @property
    def steps(self) -> int:
        return self.cut.steps

    @property
    def tail(self) -> Tail:
        return self.cut.tail

    def __len__(self) -> int:
        return max(0, self.cut.steps_of(self.seat) - self.first_step)

    def done_after(self, steps: int) -> int | None:
        """The point that this many steps reach, or None if they finish the epoch."""
        step = self.first_step + steps
        if step >= self.cut.steps:
            return None
        return self.skipped + self.cut.start(step) if self.counts_samples else step

    def __iter__(self) -> Iterator[Step]:
        for positions, ends in self._positions():
            indices, repeats = self._samples(positions)
            indices, laps = self.selection.samples(self.epoch, indices)
            parts = map(slice, [0, *ends[:-1].tolist()], ends.tolist())
            if repeats is None and laps is None:
                yield from [Step(self.epoch, indices[part]) for part in parts]
            else:
                yield from map(Step(self.epoch, indices, repeats, laps).part, parts)

    def blocks(self) -> Iterator[Need] | None:
        """Under lanes: what is left of each block, when these steps first come to it."""
        return self._blocks(self.share.lanes) if self.share.lanes else None

    def _blocks(self, lanes: InLanes) -> Iterator[Need]:
        size, stride = self.share.size, self.cut.seats * self.cut.batch_size
        steps_before, reached = 0, np.full(LANES, -1)
        for positions, ends in self._positions():
            real = np.flatnonzero(positions < size)
            _, sizes, places = lanes.stretches(positions[real], size)
            starts, turns = positions[real] - places * LANES, positions[real] % LANES
            firsts = np.sort(np.unique(starts, return_index=True)[1])
            firsts = firsts[starts[firsts] > reached[turns[firsts]]]
            np.maximum.at(reached, turns, starts)
            counts, at = (sizes - places)[firsts], real[firsts]
            steps = steps_before + ends.searchsorted(at, "right")
            steps_before += len(ends)
            # Blocks that are booked together are held together, so they should end together.
            order = np.lexsort((counts, steps))
            counts, at, steps = counts[order], at[order], steps[order]
            # Many small blocks are worked out at once, and a few large ones as they are asked for.
            parts = np.flatnonzero(np.diff(np.cumsum(counts) // _POSITIONS_AT_A_TIME)) + 1
            for part in np.split(np.stack([positions[at], counts, steps], axis=1), parts):
                yield from self._rests_of_blocks(part, stride)

    def _rests_of_blocks(self, table: Indices, stride: int) -> Iterator[Need]:
        """`table` has for each the first position, the number of samples, and the first step."""
        if not len(table):
            return
        firsts, counts, steps = table.T
        stops = np.cumsum(counts)
        rounds = np.arange(stops[-1]) - np.repeat(stops - counts, counts)
        numbers = self.share.samples(np.repeat(firsts, counts) + rounds * LANES, self.key)
        indices = np.split(self.selection.samples(self.epoch, numbers)[0], stops[:-1])
        lasts = steps + -(-(counts - 1) * LANES // stride)
        yield from map(Need, steps.tolist(), lasts.tolist(), indices)

    def _positions(self) -> Iterator[tuple[Indices, Indices]]:
        """Those of a few batches at a time, and where among them each batch ends."""
        steps = range(self.first_step, self.cut.steps_of(self.seat))
        at_a_time = max(1, _POSITIONS_AT_A_TIME // self.cut.batch_size)
        for start in range(0, len(steps), at_a_time):
            some = steps[start : start + at_a_time]
            batches = self.cut.batches(some, self.seat)
            sizes = np.array(list(map(len, batches)))
            ends = np.cumsum(sizes)
            if self.share.lanes:
                wholes = map(self._in_epoch, map(self.cut.of_all_seats, some))
                yield np.concatenate(list(map(dealt, wholes, map(self._in_epoch, batches)))), ends
            else:
                shifts = np.array([batch.stop for batch in batches]) - ends + self.skipped
                yield np.arange(ends[-1]) + np.repeat(shifts, sizes), ends

    def _in_epoch(self, positions: range) -> range:
        return range(positions.start + self.skipped, positions.stop + self.skipped)

    def _samples(self, positions: Indices) -> tuple[Indices, Indices | None]:
        if self.cut.tail != "pad":
            return self.share.samples(positions, self.key), None
        if self.share.size == 0:  # a rank that got nothing fills its batches with sample 0
            return np.zeros_like(positions), positions + 1
        repeats, positions = np.divmod(positions, self.share.size)
        return self.share.samples(positions, self.key), repeats


def _layout(
    settings: PlanSettings, shares: list[list[range]], size: int, world_size: int, in_turn: bool
) -> str:
    """Checks that a strategy gives out each sample once, and names the way it does so."""
    name = type(settings.sharding).__name__
    parts = [(rank, part) for rank, share in enumerate(shares) for part in share]
    if len(shares) != world_size or any(type(p) is not range or p.step != 1 for _, p in parts):
        raise ConfigError(
            f"{name}.shares must return {world_size} lists, one for each rank, of ranges "
            "with a step of 1."
        )
    table = np.array([(rank, p.start, p.stop) for rank, p in parts if p], np.int64).reshape(-1, 3)
    _, starts, stops = table[np.argsort(table[:, 1])].T
    faults = np.flatnonzero(np.append(starts, size) != np.append(0, stops))
    if len(faults):
        sample = min(np.append(starts, size)[faults[0]], np.append(0, stops)[faults[0]])
        raise ConfigError(
            f"{name}.shares loses or repeats samples from number {sample:,} on.\n"
            f"Its ranges must cover 0 to {size - 1:,} exactly once."
        )
    ranges = np.bitwise_xor.reduce(hashed(table.ravel().view(np.uint64), np.arange(table.size)))
    digest = key_of(int(ranges), int(in_turn)) >> 32
    return (
        f"ranks={world_size} batch_size={settings.batch_size} tail={settings.tail} "
        f"ranges={digest:08x}"
    )
