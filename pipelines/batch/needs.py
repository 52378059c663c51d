"""The samples that a pass will read, taken in groups that are worth one booking each."""

from collections.abc import Iterator
from itertools import tee

import numpy as np

from pipelines.core.steps import Need, Step

BOOKINGS_AHEAD = 4
MOST_BOOKINGS_AHEAD = 4 * BOOKINGS_AHEAD
"""For while they are still small."""
MOST_SAMPLES_A_BOOKING = 1 << 18


def with_needs(steps: Iterator[Step]) -> tuple[Iterator[Step], Iterator[Need]]:
    """For a plan that names no blocks: each step's samples are a need."""
    steps, ahead = tee(steps)
    return steps, (Need(number, number, step.indices) for number, step in enumerate(ahead))


class UpcomingNeeds:
    """True while any is left."""

    def __init__(self, needs: Iterator[Need]) -> None:
        self._needs, self._next = needs, next(needs, None)

    def __bool__(self) -> bool:
        return self._next is not None

    @property
    def first_step(self) -> int:
        assert self._next
        return self._next.first_step

    def take(self, samples: int) -> Need:
        """The next few as one, with at least so many samples unless the pass ends before."""
        taken, size = list[Need](), 0
        while self._next and size < samples:
            taken.append(self._next)
            size += len(self._next.indices)
            self._next = next(self._needs, None)
        indices = np.concatenate([need.indices for need in taken])
        return Need(taken[0].first_step, max(need.last_step for need in taken), indices)
