"""Gives each block of a remote source to one actor, which fetches and reads it for all.

A batch mixes samples of many blocks, so its maker gets them from their owners. An owner keeps its
blocks from epoch to epoch, and with them what its node has cached.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterator
from itertools import count

import numpy as np

from pipelines.batch.needs import (
    BOOKINGS_AHEAD,
    MOST_BOOKINGS_AHEAD,
    MOST_SAMPLES_A_BOOKING,
    UpcomingNeeds,
)
from pipelines.core.protocols import Indices
from pipelines.core.steps import Batches, Need, Step
from pipelines.plan.blocks import SampleBlocks
from pipelines.workers.cluster.actor_handle import ActorHandle

_LEAST_LATE_SECONDS, _LATE_AFTER_PACES, _ASSUMED_SECONDS, _REST_SECONDS = 2.0, 4, 5.0, 60.0


class BlockOwners:
    """`budget` is the bytes to fetch ahead."""

    def __init__(self, blocks: SampleBlocks, budget: int) -> None:
        self._blocks = blocks
        self._samples_ahead = max(1, int(budget / max(1.0, blocks.sample_bytes)))
        self._seats: list[ActorHandle | None] = []
        """Who reads for each seat of the team. An empty seat's blocks are shared out."""
        self._owners: list[ActorHandle] = []
        self._tickets = count()
        self._held: dict[Hashable, Need] = {}
        self._unsent: list[Hashable] = []
        self._ended: list[Hashable] = []
        self._resting: dict[ActorHandle, float] = {}
        self._longest_read = 0.0

    def run(
        self,
        execute: Callable[[Iterator[Step]], Batches],
        steps: Iterator[Step],
        needs: Iterator[Need],
    ) -> Batches:
        self._end(list(self._held))  # of a pass that was left early
        for number, answer in enumerate(execute(self._ahead_of(steps, needs))):
            self._end([t for t, each in self._held.items() if each.last_step <= number])
            yield answer

    def _ahead_of(self, steps: Iterator[Step], needs: Iterator[Need]) -> Iterator[Step]:
        upcoming, samples = UpcomingNeeds(needs), 1
        most = min(MOST_SAMPLES_A_BOOKING, self._samples_ahead // BOOKINGS_AHEAD)
        for number, step in enumerate(steps):
            while upcoming and (upcoming.first_step <= number or not self._has_enough(number)):
                self._hold(need := upcoming.take(samples))
                samples = max(1, min(4 * len(need.indices), most))
            yield step

    def _has_enough(self, step: int) -> bool:
        later = [len(each.indices) for each in self._held.values() if each.first_step > step]
        return len(later) >= MOST_BOOKINGS_AHEAD or sum(later) >= self._samples_ahead

    def _hold(self, need: Need) -> None:
        self._held[ticket := next(self._tickets)] = need
        self._unsent.append(ticket)

    def _end(self, tickets: list[Hashable]) -> None:
        for ticket in tickets:
            del self._held[ticket]
        self._ended += tickets

    def update(self, ready: list[ActorHandle], team_size: int) -> None:
        """Tells the owners what to fetch. If they have changed, they are told of everything."""
        owners, former = self._reliable(ready), self._owners
        if owners != former or team_size != len(self._seats):
            seated = {each.seat: each for each in owners}
            self._owners, self._seats = owners, [seated.get(seat) for seat in range(team_size)]
            held = list(self._held.values())
            self._end(list(self._held))
            for need in held:
                self._hold(need)
        if not (self._unsent or self._ended):
            return
        wanted: dict[ActorHandle, dict[Hashable, Indices]] = defaultdict(dict)
        for ticket in filter(self._held.__contains__, self._unsent):
            indices = self._held[ticket].indices
            for owner, positions in self.shares_of(indices):
                wanted[owner][ticket] = indices[positions]
        for actor in ready:
            if self._ended or actor in wanted:
                actor.remote.fetch_ahead.remote(wanted[actor], self._ended)
        self._unsent, self._ended = [], []

    def shares_of(self, indices: Indices) -> list[tuple[ActorHandle, Indices]]:
        """Each owner of some of these samples, with their positions."""
        turns, seats = np.divmod(self._blocks.numbers_of(indices), len(self._seats))
        of_seats = np.array([self._owners.index(each) if each else -1 for each in self._seats])
        numbers = np.where(of_seats[seats] < 0, turns % len(self._owners), of_seats[seats])
        present = np.flatnonzero(np.bincount(numbers)).tolist()
        return [(self._owners[each], np.flatnonzero(numbers == each)) for each in present]

    def owns_any(self, actor: ActorHandle) -> bool:
        return actor in self._owners

    def _reliable(self, ready: list[ActorHandle]) -> list[ActorHandle]:
        """One that keeps all the others waiting gives up its blocks for a while."""
        now = time.monotonic()
        paces = (max(each.reads.durations, default=0) for each in self._owners)
        self._longest_read = max([self._longest_read, *paces])
        late = max(
            _LEAST_LATE_SECONDS, _LATE_AFTER_PACES * (self._longest_read or _ASSUMED_SECONDS)
        )
        busy = [each for each in self._owners if each.reads.calls]
        if len(busy) < len(self._owners):
            slow = [each for each in busy if each.reads.busy_for(now) > late]
            self._resting |= dict.fromkeys(slow, now + _REST_SECONDS)
        for actor, until in list(self._resting.items()):
            if actor.is_dead or (now > until and not actor.reads.calls):
                del self._resting[actor]
                actor.reads.forget_pace()
        working = [each for each in ready if each not in self._resting]
        return sorted(working or ready, key=lambda each: each.seat)
