"""Plans batches of packed rows: it orders rows as `Plan` would samples, and then fills them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Protocol

from pipelines.core.protocols import Indices, Tail
from pipelines.core.ranks import Placement
from pipelines.core.steps import PackedStep, Step
from pipelines.plan.batchers import Measured, epoch_key
from pipelines.plan.packing import Packing
from pipelines.plan.plan import Plan, PlanSettings, RemainingSteps
from pipelines.plan.selection import Selection, SizeOnly
from pipelines.plan.tails import NO_RECUTS, Recuts


class RowSelection(Protocol):
    """A `Selection` whose samples are rows."""

    def samples_in(self, epoch: int, dropped: Indices) -> int:
        """Those that end in an epoch's rows, without the rows that have these numbers."""

    def filler(self, epoch: int) -> Callable[[Step], PackedStep]:
        """For one pass. It makes a step of rows a step of their samples."""


class RowsOfAnEpoch(Selection):
    """All samples of an epoch, packed together."""

    def __init__(self, settings: PlanSettings, samples: Measured, width: int) -> None:
        self._settings, self._samples = settings, samples
        self._packing = Packing(samples.lengths, width)
        super().__init__(SizeOnly(len(self._packing)))

    def samples_in(self, epoch: int, dropped: Indices) -> int:
        return len(self._samples.lengths) - self._packing.samples_ending_in(dropped)

    def filler(self, epoch: int) -> Callable[[Step], PackedStep]:
        return partial(self._filled, self._packing.sorted(epoch_key(self._settings, epoch)))

    def _filled(self, by_length: Indices, rows: Step) -> PackedStep:
        positions, pieces = self._packing.pieces(rows.indices, by_length)
        repeats = None if rows.repeats is None else rows.repeats[pieces.rows]
        step = self._samples.step(rows.epoch, positions, repeats)
        return PackedStep(step.epoch, step.indices, step.repeats, step.laps, pieces=pieces)


class PackedPlan:
    def __init__(self, settings: PlanSettings, rows: RowSelection, place: Placement) -> None:
        assert isinstance(rows, Selection)
        self._rows: RowSelection = rows
        self._plan = Plan(settings, rows, place)
        self.layout = self._plan.layout

    def delivered(self, epoch: int) -> int:
        return self._rows.samples_in(epoch, self._plan.dropped(epoch))

    def remaining(
        self, epoch: int, done: int = 0, recuts: Recuts = NO_RECUTS
    ) -> "RemainingPackedSteps":
        return RemainingPackedSteps(self._rows, self._plan.remaining(epoch, done))


@dataclass(frozen=True)
class RemainingPackedSteps:
    rows: RowSelection
    of_rows: RemainingSteps
    recuts = NO_RECUTS

    @property
    def steps(self) -> int:
        return self.of_rows.steps

    @property
    def tail(self) -> Tail:
        return self.of_rows.tail

    def __len__(self) -> int:
        return len(self.of_rows)

    def blocks(self) -> None:
        return None

    def done_after(self, steps: int) -> int | None:
        return self.of_rows.done_after(steps)

    def __iter__(self) -> Iterator[Step]:
        yield from map(self.rows.filler(self.of_rows.epoch), self.of_rows)
