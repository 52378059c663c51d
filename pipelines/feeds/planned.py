"""Steps from the plan of a source."""

from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.core.ranks import Placement
from pipelines.feeds.feed import Execute, Pass, position_of
from pipelines.feeds.position import Position, States
from pipelines.plan.batchers import Batcher, EpochPlan
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection


class Planned:
    def __init__(
        self,
        settings: PlanSettings,
        selection: Selection,
        batcher: Batcher,
        skipped: tuple[str, ...],
        states: States,
    ) -> None:
        self._settings, self._selection, self._batcher = settings, selection, batcher
        self._skipped, self.states = skipped, states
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
        return self.steps_from(place, Position(epoch))

    def steps_from(self, place: Placement, start: Position) -> int:
        return len(self._plan(place, start.epoch).remaining(start.epoch, start.done, start.recuts))

    def planned_steps(self, place: Placement, epoch: int) -> int:
        return len(self._plan(place, epoch).remaining(epoch))

    def samples(self, place: Placement, epoch: int) -> int:
        return self._plan(place, epoch).delivered(epoch)

    def dropped(self, place: Placement) -> int:
        return max(0, self._selection.count(0) - self._batcher.left_out - self.samples(place, 0))

    def position_at(self, place: Placement, epoch: int, step: int) -> Position:
        plan = self._plan(place, epoch)
        whole = plan.remaining(epoch)
        if step > whole.steps:
            raise ConfigError(
                f"There is no step {step:,}: an epoch has {whole.steps:,}.\n"
                "Count steps from the start of their epoch."
            )
        return position_of(epoch, whole.done_after(step), plan.layout, whole.recuts)

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        plan = self._plan(place, start.epoch)
        remaining = plan.remaining(start.epoch, start.done, start.recuts)
        if remaining.tail != self._settings.tail and not self._told_of_padding:
            self._told_of_padding = True
            notice(
                "There are too few samples to give every rank one in each step, so batches are "
                'filled with repeats, which have "_valid" false.'
            )
        epoch, layout, recuts = start.epoch, plan.layout, remaining.recuts
        batches = (
            (step, batch, position_of(epoch, remaining.done_after(taken), layout, recuts))
            for taken, (step, batch) in enumerate(execute(iter(remaining), remaining.blocks()), 1)
        )
        return Pass(len(remaining), batches, len(self._selection), self._skipped)

    def close(self) -> None:
        pass
