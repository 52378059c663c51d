"""The job that every worker runs: read, transform and collate one step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pipelines.batch.read_ahead import ReadAhead
from pipelines.batch.skipping import without_bad_samples
from pipelines.core import global_generators
from pipelines.core.columns import with_pixels
from pipelines.core.errors import DataError, SampleError, listed, place_of
from pipelines.core.protocols import Columns, Step, Work, work_of
from pipelines.core.retrying import retried


@dataclass
class Job:
    """A pure function from a step to a batch. It holds no open file, so it can be pickled."""

    source: Any
    read: Callable[[Step], Columns]
    transform: Callable[[Columns, Step], Columns]
    collate: Callable[[Columns, Step], Any]
    skips: bool
    read_ahead: ReadAhead
    draws_globally: bool = False
    """Whether some code in it is known to draw from the global generators."""

    def __post_init__(self) -> None:
        self.work = max(map(work_of, (self.read, self.transform, self.collate)))

    def __call__(self, step: Step) -> Any:
        """Has all the step's reads queued at once before it waits for the first."""
        self.read_ahead.announce(step)
        return self.run(step)

    def run(self, step: Step) -> Any:
        """For a step that has been announced. A job that skips may return a `PartialBatch`."""
        if self.work is not Work.UNKNOWN or not global_generators.may_touch():
            return self._attempt(step)
        # Seeding costs more than many a sample, so it starts once something is seen to draw.
        before, untouched = global_generators.Snapshot(), False
        try:
            if not self.draws_globally:
                try:
                    batch = self._attempt(step)
                    if untouched := not before.is_outdated():
                        return batch
                except DataError:
                    if not before.is_outdated():
                        raise
                self.draws_globally = True
            return self._attempt(step._replace(seeded=True))
        finally:
            if not untouched:
                before.restore()

    def _attempt(self, step: Step) -> Any:
        if self.skips:
            return without_bad_samples(partial(retried, self._make), step, self.source)
        return retried(self._make, step)

    def _make(self, step: Step) -> Any:
        try:
            return self.collate(with_pixels(self.transform(self.read(step), step)), step)
        except SampleError as error:
            place = place_of(self.source, int(step.indices[error.position]))
            raise DataError(f"{place}: {error.message}") from error.__cause__

    def name_batch(self, step: Step) -> str:
        first = f" (the first: {place_of(self.source, int(step.indices[0]))})"
        return f"the samples {listed(step.indices, 64)}" + first * hasattr(self.source, "locate")
