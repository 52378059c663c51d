"""Steps from the plan of a source."""

from pipelines.errors import ConfigError
from pipelines.feeds.feed import Execute, Pass, position_of
from pipelines.plan.plan import Plan, Rules
from pipelines.plan.selection import Selection
from pipelines.progress import notice
from pipelines.ranks import Placement
from pipelines.state import Position, States


class Planned:
    def __init__(self, rules: Rules, selection: Selection) -> None:
        self._rules, self.selection = rules, selection
        order = f"{rules.order} {selection.name}".strip()
        self.states = States(selection.source, len(selection), rules.seed, order)
        self._current: tuple[Placement, Plan] | None = None
        self._told_of_padding = False

    def plan(self, place: Placement, epoch: int) -> Plan:
        if self._current is None or self._current[0] != place:
            self._current = place, Plan(self._rules, self.selection, place)
        return self._current[1]

    def layout(self, place: Placement) -> str | None:
        return self.plan(place, 0).layout

    def steps(self, place: Placement, epoch: int) -> int:
        return len(self.plan(place, epoch).rest(epoch))

    def samples(self, place: Placement, epoch: int) -> int:
        return self.plan(place, epoch).delivered

    def dropped(self, place: Placement) -> int:
        return len(self.selection) - self.samples(place, 0)

    def position_at(self, place: Placement, epoch: int, step: int) -> Position:
        plan = self.plan(place, epoch)
        whole = plan.rest(epoch)
        if step > whole.cut.steps:
            raise ConfigError(
                f"There is no step {step:,}: an epoch has {whole.cut.steps:,}.\n"
                "Count steps from the start of their epoch."
            )
        return position_of(epoch, whole.done_after(step), plan.layout)

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        plan = self.plan(place, start.epoch)
        rest = plan.rest(start.epoch, start.done)
        if rest.cut.tail != self._rules.tail and not self._told_of_padding:
            self._told_of_padding = True
            notice(
                "There are too few samples to give every rank one in each step, so batches are "
                'filled with repeats, which have "_valid" false.'
            )
        batches = (
            (step, batch, position_of(start.epoch, rest.done_after(taken), plan.layout))
            for taken, (step, batch) in enumerate(execute(iter(rest)), 1)
        )
        return Pass(len(rest), batches)

    def close(self) -> None:
        pass
