"""Steps from the plan of a source."""

from pipelines.errors import ConfigError
from pipelines.feeds.feed import Execute, Pass, position_of
from pipelines.plan.batchers import Batcher, EpochPlan
from pipelines.plan.plan import Rules
from pipelines.plan.selection import Selection
from pipelines.progress import notice
from pipelines.ranks import Placement
from pipelines.state import Position, States


class Planned:
    def __init__(self, rules: Rules, selection: Selection, batcher: Batcher) -> None:
        self._rules, self._selection, self._batcher = rules, selection, batcher
        order = " ".join(filter(None, (str(rules.order), selection.name, batcher.name)))
        self.states = States(selection.source, len(selection), rules.seed, order)
        self._current: tuple[tuple[Placement, int], EpochPlan] | None = None
        self._told_of_padding = False

    def _plan(self, place: Placement, epoch: int) -> EpochPlan:
        wanted = place, 0 if self._batcher.is_fixed else epoch
        if self._current is None or self._current[0] != wanted:
            self._current = wanted, self._batcher.plan(*wanted)
        return self._current[1]

    def layout(self, place: Placement, epoch: int) -> str | None:
        return self._plan(place, epoch).layout

    def steps(self, place: Placement, epoch: int) -> int:
        return len(self._plan(place, epoch).rest(epoch))

    def samples(self, place: Placement, epoch: int) -> int:
        return self._plan(place, epoch).delivered(epoch)

    def dropped(self, place: Placement) -> int:
        return max(0, len(self._selection) - len(self._batcher.skipped) - self.samples(place, 0))

    def position_at(self, place: Placement, epoch: int, step: int) -> Position:
        plan = self._plan(place, epoch)
        whole = plan.rest(epoch)
        if step > whole.steps:
            raise ConfigError(
                f"There is no step {step:,}: an epoch has {whole.steps:,}.\n"
                "Count steps from the start of their epoch."
            )
        return position_of(epoch, whole.done_after(step), plan.layout)

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        plan = self._plan(place, start.epoch)
        rest = plan.rest(start.epoch, start.done)
        if rest.tail != self._rules.tail and not self._told_of_padding:
            self._told_of_padding = True
            notice(
                "There are too few samples to give every rank one in each step, so batches are "
                'filled with repeats, which have "_valid" false.'
            )
        batches = (
            (step, batch, position_of(start.epoch, rest.done_after(taken), plan.layout))
            for taken, (step, batch) in enumerate(execute(iter(rest)), 1)
        )
        return Pass(len(rest), batches, len(self._selection), self._batcher.skipped)

    def close(self) -> None:
        pass
