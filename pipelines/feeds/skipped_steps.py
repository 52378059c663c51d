"""`loader.skip_steps`: leaves given steps out, and every other step as it is."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import partial
from itertools import islice
from typing import Any, NamedTuple

from pipelines.core.errors import listed
from pipelines.core.progress import notice
from pipelines.core.ranks import Placement
from pipelines.core.steps import Batches, Need, Step
from pipelines.feeds.feed import Execute, Pass, position_of
from pipelines.feeds.planned import Planned
from pipelines.feeds.position import Position


class _KeptSteps(NamedTuple):
    start: Position
    steps: int
    gap: range
    """The steps that are left out after them."""


class WithoutSteps(Planned):
    """The steps count from the start of training, on the ranks and batch size of this run."""

    def __init__(self, steps: list[range], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._left_out = sorted(steps, key=lambda each: each.start)
        self._firsts: dict[Placement, list[int]] = {}
        """The first step of each epoch, as far as they have been needed."""
        self._has_run = False

    def steps_from(self, place: Placement, start: Position) -> int:
        return sum(each.steps for each in self._kept(place, start))

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        if not self._has_run and (start.epoch or start.done):
            self._tell_of_step(place, start)
        self._has_run, kept = True, list(self._kept(place, start))
        batches, steps = self._batches(place, kept, execute), sum(each.steps for each in kept)
        return Pass(steps, batches, len(self._selection), self._skipped)

    def _batches(
        self, place: Placement, kept: list[_KeptSteps], execute: Execute
    ) -> Iterator[tuple[Step, Any, Position]]:
        for start, steps, gap in kept:
            if steps:
                yield from super().run(place, start, partial(_first, steps, execute)).batches
            if gap:
                notice(f"loader.skip_steps leaves out {_named(gap)}.")

    def _kept(self, place: Placement, start: Position) -> Iterator[_KeptSteps]:
        first, stop = (self._first_of(place, epoch) for epoch in (start.epoch, start.epoch + 1))
        for steps in self._left_out:
            if gap := range(max(steps.start, first), min(steps.stop, stop)):
                before, after = (
                    self.position_at(place, start.epoch, at - first) for at in (gap.start, gap.stop)
                )
                if not start.finished and (after.finished or start.done < after.done):
                    yield _KeptSteps(start, self._steps_until(place, start, before.done), gap)
                    start = after if after.finished else self._reaching(place, start, after.done)
        if not start.finished:
            yield _KeptSteps(start, super().steps_from(place, start), range(0))

    def _reaching(self, place: Placement, start: Position, done: int) -> Position:
        """Along the steps from `start`, which after a resume need not be those of a whole epoch."""
        plan = self._plan(place, start.epoch)
        remaining = plan.remaining(start.epoch, start.done, start.recuts)
        reached = remaining.done_after(self._steps_until(place, start, done))
        return position_of(start.epoch, reached, plan.layout, remaining.recuts)

    def _steps_until(self, place: Placement, start: Position, done: int) -> int:
        remaining = self._plan(place, start.epoch).remaining(start.epoch, start.done, start.recuts)

        def has_reached(steps: int) -> bool:
            reached = remaining.done_after(steps)
            return reached is None or reached >= done

        return bisect_left(range(len(remaining)), True, key=has_reached)

    def _first_of(self, place: Placement, epoch: int) -> int:
        firsts = self._firsts.setdefault(place, [0])
        while (number := len(firsts) - 1) < epoch:
            firsts.append(firsts[-1] + self._plan(place, number).remaining(number).steps)
        return firsts[epoch]

    def _tell_of_step(self, place: Placement, start: Position) -> None:
        """The training loop's own count differs after a skip, or a change of ranks."""
        step = self._first_of(place, start.epoch)
        step += self._steps_until(place, Position(start.epoch), start.done)
        passed = [_named(each) for each in self._left_out if each.stop <= step]
        rest = f", after {listed(passed)}" if passed else ""
        notice(f"As loader.skip_steps counts, this run goes on at step {step:,}{rest}.")


def _first(
    count: int, execute: Execute, steps: Iterator[Step], blocks: Iterator[Need] | None = None
) -> Batches:
    return execute(islice(steps, count), blocks)


def _named(steps: range) -> str:
    return f"steps {steps[0]:,} to {steps[-1]:,}" if len(steps) > 1 else f"step {steps[0]:,}"
