"""Cuts shares into steps, so that an epoch ends as `sharding.tail` asks."""

from dataclasses import dataclass
from typing import NamedTuple

from pipelines.core.protocols import Tail


class Recuts(NamedTuple):
    """How resumes have cut the rest of an epoch anew, where `done` alone does not tell."""

    cut_at: int = 0
    """The point from which the steps were cut for other ranks."""
    batch_sizes: tuple[tuple[int, int], ...] = ()
    """Under `group_by`: each batch size that the epoch has had, after the point where it began."""


NO_RECUTS = Recuts()


@dataclass(frozen=True)
class Cut:
    """`size` positions in `steps` steps, each step a batch for each of `seats` ranks."""

    size: int
    seats: int
    batch_size: int
    steps: int
    tail: Tail
    full_steps: int
    """The steps after these share the remaining positions evenly."""

    def start(self, step: int) -> int:
        """How many positions the steps before this one take."""
        stride = self.seats * self.batch_size
        if step <= self.full_steps:
            return step * stride
        taken = self.full_steps * stride
        return taken + even_edge(
            self.size - taken, self.steps - self.full_steps, step - self.full_steps
        )

    def batch(self, step: int, seat: int) -> range:
        """The positions of one batch. Those from `size` on are padding."""
        start = self.start(step)
        if step >= self.full_steps:
            taken = self.start(step + 1) - start
            first, last = even_edge(taken, self.seats, seat), even_edge(taken, self.seats, seat + 1)
            return range(start + first, start + last)
        start += seat * self.batch_size
        stop = start + self.batch_size
        return range(start, min(stop, self.size) if self.tail == "uneven" else stop)

    def batches(self, steps: range, seat: int) -> list[range]:
        """As `batch` for each step, and quicker where all are full."""
        stride, size = self.seats * self.batch_size, self.batch_size
        if steps.stop > min(self.full_steps, self.size // stride):
            return [self.batch(step, seat) for step in steps]
        starts = range(steps.start * stride + seat * size, steps.stop * stride, stride)
        return [range(start, start + size) for start in starts]

    def of_all_seats(self, step: int) -> range:
        """The positions of all the batches of a step."""
        return range(self.start(step), self.batch(step, self.seats - 1).stop)

    def steps_of(self, seat: int) -> int:
        if self.tail != "uneven":
            return self.steps
        return _ceil(_ceil(self.size, self.batch_size) - seat, self.seats)

    @property
    def delivered(self) -> int:
        return min(self.size, self.start(self.steps))


def cut_shares(sizes: list[int], seats: int, batch_size: int, tail: Tail) -> list[Cut]:
    """A cut for each share. All have the same steps, and the same tail."""
    stride = seats * batch_size
    steps = min(sizes) // stride if tail == "drop" else _ceil(max(sizes), stride)
    if tail == "even" and min(sizes) < steps * seats:
        tail = "pad"

    def full_steps(size: int) -> int:
        if tail != "even":
            return steps
        last = size - (steps - 1) * stride
        if last < 0:  # short by more than a step, which is spread over the whole epoch
            return 0
        return max(0, steps - 1 if last >= seats else steps - 2)

    return [Cut(size, seats, batch_size, steps, tail, full_steps(size)) for size in sizes]


def even_edge(size: int, parts: int, part: int) -> int:
    """Where a part starts when `size` is split as evenly as it can be, longer parts first."""
    each, longer = divmod(size, parts)
    return part * each + min(part, longer)


def _ceil(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
