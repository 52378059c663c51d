"""`on_error: skip`: makes a batch without its bad samples, and keeps count of them."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.errors import DataError, first_line, is_outage
from pipelines.core.progress import notice
from pipelines.core.retrying import is_out_of_descriptors
from pipelines.core.steps import Step

_ALWAYS_ALLOWED = 20
_SAMPLES_BEFORE_JUDGING = 1000


class PartialBatch(NamedTuple):
    """A batch from which samples were left out."""

    batch: Any
    """If none was left: a readable repeat where the step marks repeats and has one, else None."""
    causes: list[str]
    emptied: bool
    kept: Step
    """The samples in `batch`."""


def without_bad_samples(make: Callable[[Step], Any], step: Step, spares: Sequence[int]) -> Any:
    """A sample is bad if it fails alone, so the result does not depend on its company."""
    try:
        return make(step)
    except DataError as error:
        if is_outage(error):
            raise
        causes = [_cause(make, step.part([at])) for at in range(len(step.indices))]
    good = [at for at, cause in enumerate(causes) if cause is None]
    real = np.ones(len(causes), bool) if step.repeats is None else step.repeats == 0
    reported = [cause for cause, counts in zip(causes, real, strict=True) if cause and counts]
    if good:
        return PartialBatch(make(step.part(good)), reported, False, step.part(good))
    for repeat in () if step.repeats is None else step.stand_ins(spares):
        if _cause(make, repeat) is None:
            return PartialBatch(make(repeat), reported, True, repeat)
    return PartialBatch(None, reported, True, step.part([]))


def _cause(make: Callable[[Step], Any], step: Step) -> str | None:
    try:
        make(step)
    except DataError as error:
        if is_out_of_descriptors(error) or is_outage(error):
            raise
        return str(error)
    return None


class SkipCount:
    """Reports what a pass skips, and ends the pass when that is too much."""

    def __init__(self, max_share: float, epoch_size: float, any_rank: bool = True) -> None:
        self._max_share, self._epoch_size, self._any_rank = max_share, epoch_size, any_rank
        self._skipped = 0

    def allowed(self, seen: int) -> int:
        judged = max(seen, min(_SAMPLES_BEFORE_JUDGING, self._epoch_size))
        return int(max(_ALWAYS_ALLOWED, self._max_share * judged))

    def add(self, causes: list[str], seen: int) -> None:
        for cause in causes:
            notice(f"Skipped: {first_line(cause)}", any_rank=self._any_rank)
        self._skipped += len(causes)
        if self._skipped > self.allowed(seen):
            raise DataError(
                f"{self._skipped:,} of the {seen:,} samples so far are bad, more than "
                f"loader.max_bad_share={self._max_share:g} allows. Raise it, or mend the data. "
                f"The last:\n{causes[-1]}"
            )
