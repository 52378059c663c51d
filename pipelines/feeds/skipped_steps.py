"""`loader.skip_steps`: leaves given steps out, and every other step as it is."""

from collections.abc import Iterator
from typing import Any

from pipelines.core.progress import notice
from pipelines.core.ranks import Placement
from pipelines.core.steps import Step
from pipelines.feeds.feed import Execute, Pass
from pipelines.feeds.planned import Planned
from pipelines.feeds.position import Position


class WithoutSteps(Planned):
    """The steps count from the start of training, on the ranks and batch size of this run."""

    def __init__(self, steps: list[range], *arguments: Any) -> None:
        super().__init__(*arguments)
        self._left_out = sorted(steps, key=lambda each: each.start)
        self._firsts: dict[Placement, list[int]] = {}
        """The first step of each epoch, as far as they have been needed."""

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        gaps = list(self._gaps(place, start.epoch))
        whole = super().run(place, start, execute)
        return whole._replace(batches=self._batches(place, start, execute, gaps)) if gaps else whole

    def _batches(
        self,
        place: Placement,
        position: Position,
        execute: Execute,
        gaps: list[tuple[range, Position, Position]],
    ) -> Iterator[tuple[Step, Any, Position]]:
        for steps, first, after in gaps:
            if _point(position) < _point(first):
                batches = super().run(place, position, execute).batches
                for step, batch, position in batches:
                    yield step, batch, position
                    if _point(position) >= _point(first):
                        break
                del batches  # which ends what the workers had begun beyond
            if _point(position) < _point(after):
                named = f"steps {steps[0]:,} to" if len(steps) > 1 else "step"
                notice(f"loader.skip_steps leaves out {named} {steps[-1]:,}.")
                position = after
        if not position.finished:
            yield from super().run(place, position, execute).batches

    def _gaps(self, place: Placement, epoch: int) -> Iterator[tuple[range, Position, Position]]:
        """Those within an epoch: their steps, and the positions before and after them."""
        firsts, last = self._firsts.setdefault(place, [0]), max(s.stop for s in self._left_out)
        while len(firsts) <= epoch + 1 and firsts[-1] < last:
            number = len(firsts) - 1
            firsts.append(firsts[-1] + self._plan(place, number).remaining(number).steps)
        if len(firsts) <= epoch + 1:
            return
        first, stop = firsts[epoch : epoch + 2]
        for steps in self._left_out:
            if own := range(max(steps.start, first), min(steps.stop, stop)):
                edges = (self.position_at(place, epoch, at - first) for at in (own.start, own.stop))
                yield own, next(edges), next(edges)


def _point(position: Position) -> tuple[bool, int]:
    return position.finished, position.done
