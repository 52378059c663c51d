"""The order of `shuffle_block=auto`, under which each machine reads only its own blocks.

The blocks are shuffled, laid end to end, and cut into `LANES` lanes. Each lane goes through its
blocks one by one, with the samples of a block shuffled. The order takes a sample from each lane in
turn, and a step's samples are dealt to the ranks sorted by lane. So a rank keeps to the same lanes,
and yet a point in the epoch is one count, which any number of ranks can go on from. Where the
source has row groups, those are shuffled in place of the blocks, so a lane reads one at a time.

Saved states point into this order, so its values must never change.
"""

from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar, NamedTuple

import numpy as np

from pipelines.core.hashing import hashed, key_of
from pipelines.core.protocols import Access, Indices
from pipelines.plan.permutation import permute, permute_each
from pipelines.plan.row_groups import LONGEST_RUN, RowGroups
from pipelines.plan.subsets import Members

LANES = 256
_BLOCKS_A_LANE = 8
_SMALLEST_BLOCK_BYTES, _LARGEST_BLOCK_BYTES = 256 << 10, 2 << 20
# With their bits reversed, any consecutive turns are spread evenly over the lanes.
_LANE_OF_TURN = np.array([int(f"{turn:08b}"[::-1], 2) for turn in range(LANES)])


class Stretches(NamedTuple):
    """For each of some positions: the part of a block that its lane is going through."""

    starts: Indices
    """Among the blocks as they are laid end to end."""
    sizes: Indices
    places: Indices
    """How many of its samples come before this position."""


@dataclass(frozen=True)
class InLanes:
    block: int = 1
    row_groups: tuple[RowGroups, ...] = ()
    """Of each source that has any."""
    run: int = 0
    """If set, so many samples stay together where blocks would be shuffled."""
    later_row_groups: tuple[RowGroups, ...] = ()
    """Of the sources that a mix does not begin with. They have no say in the order's name."""
    access: ClassVar[Access] = "in blocks"

    @classmethod
    def for_data(cls, samples: int, total_bytes: int) -> "InLanes":
        wanted = total_bytes // (LANES * _BLOCKS_A_LANE)
        block_bytes = min(max(wanted, _SMALLEST_BLOCK_BYTES), _LARGEST_BLOCK_BYTES)
        return cls(max(1, block_bytes * samples // max(1, total_bytes)))

    def __str__(self) -> str:
        return f"shuffle_block=auto({self.block}{', by row group' if self.row_groups else ''})"

    def among(self, members: Members) -> "InLanes":
        """For the positions of some samples of one source."""
        fitting = (groups.among(members) for groups in self.row_groups + self.later_row_groups)
        return replace(self, row_groups=tuple(filter(None, fitting)))

    def within(self, ranges: list[range]) -> "InLanes":
        return replace(self, row_groups=tuple(each.within(ranges) for each in self.row_groups))

    def for_draws(self) -> "InLanes":
        """For a list in which each source's row groups follow one another at unknown places.

        A run's end cuts a row group, which two machines may then need, so runs are long.
        """
        longest = max((groups.usual_size for groups in self.row_groups), default=0)
        return InLanes(self.block, run=longest and max(self.block, LONGEST_RUN * longest))

    def arrange(self, positions: Indices, size: int, key: int) -> Indices:
        starts, sizes, places = self.stretches(positions, size)
        if self._block_for(size) > 1 and not self.row_groups:  # those are shuffled within
            places = permute_each(places, sizes, hashed(key_of(key, "samples"), starts))
        return self.by_block(starts + places, size, key)

    def by_block(self, places: Indices, size: int, key: int) -> Indices:
        """The samples at these places, when only the blocks are shuffled."""
        if self.row_groups:
            return self.row_groups[0].shuffled(places, key)
        block = self.run or self._block_for(size)
        blocks, offsets = np.divmod(places, block)
        is_whole = blocks < size // block
        blocks[is_whole] = permute(blocks[is_whole], size // block, key_of(key, "blocks"))
        samples: Indices = blocks * block + offsets
        return samples

    def stretches(self, positions: Indices, size: int) -> Stretches:
        block, (rounds, turns) = self._block_for(size), np.divmod(positions, LANES)
        # Reversing the bits again gives the turn of a lane.
        lengths, lanes = size // LANES + (size % LANES > _LANE_OF_TURN), _LANE_OF_TURN[turns]
        lane_stops = np.cumsum(lengths)
        lane_starts = lane_stops - lengths
        entries = self._entries(lane_starts, block)
        # Each lane has two legs: from its entry to its end, and then what it passed over.
        is_second = rounds >= (lane_stops - entries)[lanes]
        legs = lanes + LANES * is_second
        at = np.append(entries, entries - lengths)[legs] + rounds
        block_starts = at // block * block
        starts = np.maximum(block_starts, np.append(entries, lane_starts)[legs])
        stops = np.minimum(block_starts + block, np.append(lane_stops, entries)[legs])
        return Stretches(starts, stops - starts, at - starts)

    def _entries(self, lane_starts: Indices, block: int) -> Indices:
        """Where the lanes begin: so that they need new blocks in turn, and not all at once.

        A lane that began within a row group would need it a second time.
        """
        if self.row_groups or self.run:
            return lane_starts
        entries: Indices = lane_starts + (_LANE_OF_TURN * block // LANES - lane_starts) % block
        return entries

    def _block_for(self, size: int) -> int:
        """With fewer blocks than lanes, each epoch would be much like the last."""
        return max(1, min(self.block, size // LANES))


def dealt(step: range, batch: range) -> Indices:
    """The positions that take the place of `batch` when those of `step` are sorted by lane."""
    first, last = batch.start - step.start, batch.stop - step.start
    return step.start + _by_lane(step.start % LANES, len(step), first, last)


@lru_cache(LANES)
def _by_lane(turn: int, count: int, first: int, last: int) -> Indices:
    lanes = _LANE_OF_TURN[(turn + np.arange(count)) % LANES]
    return np.argsort(lanes, kind="stable")[first:last].copy()
