"""The job that every worker runs: read, transform and collate one step."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from pipelines.columns import to_samples, with_pixels
from pipelines.errors import DataError, SampleError, listed
from pipelines.execution.collate import collate
from pipelines.execution.read_ahead import ReadAhead
from pipelines.execution.skipping import without_bad_samples
from pipelines.protocols import Columns, Sample, Source, Step, Work, work_of
from pipelines.retrying import retried


@dataclass(frozen=True)
class Job:
    """A pure function from a step to a batch. It holds no open file, so it can be pickled."""

    source: Source
    read: Callable[[Step], Columns]
    transform: Callable[[Columns, Step], Columns]
    collate: Callable[[list[Sample]], Any] | None
    with_index: bool
    skips: bool
    read_ahead: ReadAhead

    @property
    def work(self) -> Work:
        collating = Work.UNKNOWN if self.collate else Work.LIGHT
        return max(work_of(self.read), work_of(self.transform), collating)

    def __call__(self, step: Step) -> Any:
        """Has all the step's reads queued at once before it waits for the first."""
        self.read_ahead.announce(step)
        return self.run(step)

    def run(self, step: Step) -> Any:
        """For a step that has been announced. A job that skips may return a `Partial`."""
        if self.skips:
            return without_bad_samples(partial(retried, self._make), step, len(self.source))
        return retried(self._make, step)

    def _make(self, step: Step) -> Any:
        try:
            columns = with_pixels(self.transform(self.read(step), step))
            if self.with_index:
                columns["_index"] = step.indices.copy()
            if step.repeats is not None:
                columns["_valid"] = step.repeats == 0
            if self.collate:
                return self.collate(to_samples(columns, len(step.indices)))
            return collate(columns)
        except SampleError as error:
            place = self._locate(int(step.indices[error.position]))
            raise DataError(f"{place}: {error.message}") from error.__cause__

    def name_batch(self, step: Step) -> str:
        first = f" (the first: {self._locate(int(step.indices[0]))})"
        return f"the samples {listed(step.indices, 64)}" + first * hasattr(self.source, "locate")

    def _locate(self, index: int) -> str:
        locate = getattr(self.source, "locate", None)
        return str(locate(index)) if locate else f"Sample {index}"
