"""Follows the plan ahead of the workers, and has the remote bytes fetched that it will need."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pipelines.batch.needs import (
    BOOKINGS_AHEAD,
    MOST_BOOKINGS_AHEAD,
    MOST_SAMPLES_A_BOOKING,
    UpcomingNeeds,
    with_needs,
)
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Access, Indices
from pipelines.core.steps import Batches, Need, Step
from pipelines.plan.blocks import SampleBlocks
from pipelines.storage.remote.bookings import Booking, Bookings
from pipelines.storage.remote.wanted import Wanted, listening
from pipelines.storage.routing import RoutingStore

_MOST_REQUESTS_A_BOOKING = 512
_SECONDS_AT_A_TIME = 0.05
_LONGEST_PAUSE_SECONDS = 30.0
_WORTH_A_HEAD_START_BYTES = 64 << 20


class Prefetcher(NamedTuple):
    """`announce` names to a listener the bytes of some samples. `spread` are from all over."""

    store: RoutingStore
    announce: Callable[[Indices], None]
    spread: Indices
    source_size: int
    access: Access
    blocks: SampleBlocks | None = None
    """Set if workers on several machines are to share out the reading by these."""

    def wanted(self, indices: Indices) -> Wanted:
        # The read will report an error, when its turn has come.
        with listening() as wanted, suppress(DataError, SampleError, OSError):
            self.announce(indices)
        return wanted

    def run(
        self,
        execute: Callable[[Iterator[Step]], Batches],
        steps: Iterator[Step],
        blocks: Iterator[Need] | None = None,
        is_only_machine: bool = True,
    ) -> Batches:
        """`execute(steps)`. Unless the plan names its `blocks`, each step's samples are a need."""
        if blocks is None:
            steps, blocks = with_needs(steps)
        takes_all = is_only_machine or self.access == "scattered"
        lookahead = _Lookahead(self, blocks, takes_all)
        del blocks  # once the lookahead has stopped, steps are not to pile up for it
        try:
            for number, answer in enumerate(_executed(execute, steps, lookahead)):
                lookahead.finish(number, answer[0])
                yield answer
        finally:
            lookahead.close()


def _executed(
    execute: Callable[[Iterator[Step]], Batches], steps: Iterator[Step], lookahead: "_Lookahead"
) -> Batches:
    steps = lookahead.ahead_of(steps)
    if lookahead.is_held_back:  # or each step that the workers take on would fetch row by row
        yield from execute(islice(steps, 1))
    yield from execute(steps)


class _Booked(NamedTuple):
    first_step: int
    last_step: int
    booking: Booking


class _Lookahead:
    """Books what is due, and beyond that a few more bookings of a size that the cache can spare."""

    def __init__(self, prefetcher: Prefetcher, needs: Iterator[Need], takes_all: bool) -> None:
        self._prefetcher, self._needs = prefetcher, UpcomingNeeds(needs)
        spread = prefetcher.wanted(prefetcher.spread)
        self._bookings = Bookings(prefetcher.store, spread, prefetcher.source_size, takes_all)
        self._booked: deque[_Booked] = deque()
        self._samples, self._submitted, self._finished = 1, -1, -1
        self._pause, self._next_look = 1.0, time.monotonic() + 1
        self._hits_from = 0 if spread.is_all_local else math.inf
        """The step from which all that is read is in the cache, or on its way there."""
        self.is_held_back = self._bookings.data_bytes > _WORTH_A_HEAD_START_BYTES
        """The first batch fetches just its own rows, and so does not wait for their blocks."""
        if spread.is_all_local:
            self._stop()

    def ahead_of(self, steps: Iterator[Step]) -> Iterator[Step]:
        for self._submitted, step in enumerate(steps):
            if self._needs and not self.is_held_back:
                self._top_up()
            yield step

    def finish(self, number: int, step: Step) -> None:
        self._finished = number
        if number >= self._hits_from:
            self._prefetcher.store.links.hits += len(step.indices)
            if time.monotonic() > self._next_look:
                self._look_for_losses()
        if self._booked and self._booked[0].last_step <= number:
            ended = [each.booking for each in self._booked if each.last_step <= number]
            self._booked = deque(each for each in self._booked if each.last_step > number)
            self._bookings.release(ended)
        if self.is_held_back:
            self.is_held_back = False
            self._top_up()

    def close(self) -> None:
        self._bookings.close()

    def _look_for_losses(self) -> None:
        """The cache may have been cleared, and each row would then take a request."""
        spread = self._prefetcher.wanted(self._prefetcher.spread)
        if not spread.is_all_local:
            self._bookings.book_all_again(spread)
            self._pause = min(2 * self._pause, _LONGEST_PAUSE_SECONDS)
        self._next_look = time.monotonic() + self._pause

    def _top_up(self) -> None:
        deadline = time.monotonic() + _SECONDS_AT_A_TIME
        while self._needs:
            if self._needs.first_step > self._submitted and (
                self._has_enough() or time.monotonic() > deadline
            ):
                return
            self._book()

    def _has_enough(self) -> bool:
        later = [each.booking for each in self._booked if each.first_step > self._submitted]
        return len(later) >= MOST_BOOKINGS_AHEAD or (
            sum(each.bytes for each in later) >= self._bookings.budget
            or sum(each.requests for each in later) >= BOOKINGS_AHEAD * _MOST_REQUESTS_A_BOOKING
        )

    def _book(self) -> None:
        need = self._needs.take(self._samples)
        wanted, samples = self._prefetcher.wanted(need.indices), len(need.indices)
        booking = self._bookings.book(wanted, samples)
        self._booked.append(_Booked(need.first_step, need.last_step, booking))
        growth = min(
            self._bookings.budget / BOOKINGS_AHEAD / max(1, booking.bytes),
            _MOST_REQUESTS_A_BOOKING / max(1, booking.requests),
            16,
        )
        self._samples = min(max(1, int(samples * growth)), MOST_SAMPLES_A_BOOKING)
        is_local = (
            wanted.is_all_local and self._prefetcher.wanted(self._prefetcher.spread).is_all_local
        )
        if self._needs and (is_local or self._bookings.has_booked_all):
            self._hits_from = self._needs.first_step
            self._stop()

    def _stop(self) -> None:
        self._needs = UpcomingNeeds(iter(()))
