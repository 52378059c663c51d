"""The job that every worker runs: read, transform and collate one step."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from pipelines.batch.long_samples import LongSamples
from pipelines.batch.read_ahead import ReadAhead
from pipelines.batch.read_parts import ReadPart, draws_in, read_with
from pipelines.batch.skipping import without_bad_samples
from pipelines.core import global_generators
from pipelines.core.deferred import realised
from pipelines.core.errors import DataError, SampleError, listed
from pipelines.core.protocols import Columns
from pipelines.core.retrying import retried
from pipelines.core.steps import Step
from pipelines.core.work import Work, work_of
from pipelines.sources.resolved import ResolvedSource


@dataclass
class Job:
    """A pure function from a step to a batch. It holds no open file, so it can be pickled.

    The last argument of each stage is `seeded`: whether to seed the global generators before each
    call of other people's code.
    """

    source: ResolvedSource
    read: Callable[[Step, bool], Columns]
    transform: Callable[[Columns, Step, bool], Columns]
    collate: Callable[[Columns, Step, bool], Any]
    skips: bool
    read_ahead: ReadAhead
    stand_ins: Sequence[int] = ()
    """Samples of the split, to try in place of a batch in which all are bad."""
    draws_globally: bool = False
    """Whether some code in it is known to draw from the global generators."""
    realise: Callable[[Columns], Columns] | None = realised
    """Makes what the last stage gets in place of deferred values. None leaves them."""
    long_samples: LongSamples | None = None
    parts: Sequence[ReadPart] = ()
    """What other workers have read for the next step."""
    on_error: Callable[[DataError], None] | None = None
    """Is shown each error, also one that is then skipped."""

    def __post_init__(self) -> None:
        self.work = max(map(work_of, (self.read, self.transform, self.collate)))

    def __call__(self, step: Step) -> Any:
        """Has all the step's reads queued at once before it waits for the first."""
        self.read_ahead.announce(step)
        return self.run(step)

    def run(self, step: Step) -> Any:
        """For a step that has been announced. A job that skips may return a `PartialBatch`."""
        if self.work is not Work.UNKNOWN or not global_generators.may_touch():
            return self._attempt(step, seeded=False)
        # Seeding costs more than many a sample, so it starts once something is seen to draw.
        before, untouched = global_generators.Snapshot(), False
        try:
            if not self.draws_globally:
                try:
                    batch = self._attempt(step, seeded=False)
                    if untouched := not before.is_outdated():
                        return batch
                except DataError:
                    if not before.is_outdated():
                        raise
                self.draws_globally = True
            return self._attempt(step, seeded=True)
        finally:
            if not untouched:
                before.restore()

    def _attempt(self, step: Step, seeded: bool) -> Any:
        if self.skips:
            return without_bad_samples(partial(self._retried, seeded), step, self.stand_ins)
        return self._retried(seeded, step)

    def _retried(self, seeded: bool, step: Step) -> Any:
        try:
            return retried(self._make, seeded, step)
        except DataError as error:
            if self.on_error:
                self.on_error(error)
            raise

    def _make(self, seeded: bool, step: Step) -> Any:
        try:
            if self.long_samples:
                make, may_draw = partial(self._samples, seeded), self.work is Work.UNKNOWN
                columns, step = self.long_samples.made(make, step, seeded, may_draw)
            else:
                columns = self._samples(seeded, step)
            return self.collate(self.realise(columns) if self.realise else columns, step, seeded)
        except SampleError as error:
            place = self.source.place_of(int(step.indices[error.position]))
            raise DataError(f"{place}: {error.message}") from error.__cause__
        except RecursionError as error:
            raise DataError(
                f"Something is nested too deeply in {self.name_batch(step)}.\nFlatten it, or drop "
                "its field."
            ) from error

    def _samples(self, seeded: bool, step: Step) -> Columns:
        return self.transform(self._read(step, seeded), step, seeded)

    def _read(self, step: Step, seeded: bool) -> Columns:
        if self.parts:
            return read_with(self.parts, lambda rest: self.read(rest, seeded), step)
        return self.read(step, seeded)

    def read_part(self, step: Step) -> ReadPart:
        """For another worker's `parts`. The first stage must be one that cannot draw."""
        return ReadPart(draws_in(step), self.read(step, False))

    def release_files(self) -> None:
        self.source.release_files()
        for stage in (self.read, self.transform, self.long_samples):
            if stage and hasattr(stage, "release_files"):
                stage.release_files()

    def name_batch(self, step: Step) -> str:
        name = f"the samples {listed(step.indices, 64)}"
        if not self.source.capabilities.locates:
            return name
        return f"{name} (the first: {self.source.place_of(int(step.indices[0]))})"
