"""`on_error: skip`: makes a batch without its bad samples, and keeps count of them."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from pipelines.errors import DataError, first_line
from pipelines.progress import notice
from pipelines.protocols import Indices, Step

_ALWAYS_ALLOWED = 20
_SAMPLES_BEFORE_JUDGING = 1000


class Partial(NamedTuple):
    """A batch from which samples were left out."""

    batch: Any
    """If none was left: a readable repeat where the step marks repeats, else None."""
    causes: list[str]
    emptied: bool


def without_bad_samples(make: Callable[[Step], Any], step: Step, size: int) -> Any:
    """A sample is bad if it fails alone, so the result does not depend on its company."""
    try:
        return make(step)
    except DataError:
        causes = [_cause(make, _part(step, [at])) for at in range(len(step.indices))]
    good = [at for at, cause in enumerate(causes) if cause is None]
    real = np.ones(len(causes), bool) if step.repeats is None else step.repeats == 0
    reported = [cause for cause, counts in zip(causes, real, strict=True) if cause and counts]
    if good:
        return Partial(make(_part(step, good)), reported, emptied=False)
    if step.repeats is None:
        return Partial(None, reported, emptied=True)
    for index in _stand_ins(size).tolist():
        repeat = Step(step.epoch, np.array([index]), np.ones(1, np.int64))
        if _cause(make, repeat) is None:
            return Partial(make(repeat), reported, emptied=True)
    raise DataError(f"No readable sample could be found. The first cause:\n{causes[0]}")


def marking_repeats(step: Step) -> Step:
    """Any batch may turn out to be a stand-in, so all get `_valid`."""
    return step._replace(repeats=np.zeros_like(step.indices)) if step.repeats is None else step


def _part(step: Step, positions: list[int]) -> Step:
    repeats = None if step.repeats is None else step.repeats[positions]
    return Step(step.epoch, step.indices[positions], repeats)


def _cause(make: Callable[[Step], Any], step: Step) -> str | None:
    try:
        make(step)
    except DataError as error:
        return str(error)
    return None


def _stand_ins(size: int) -> Indices:
    return np.arange(0, size, max(1, size // 64))


class SkipCount:
    """Reports what a pass skips, and ends the pass when that is too much."""

    def __init__(self, max_share: float, batch_size: int, batches: int) -> None:
        self._max_share, self._batch_size, self._batches = max_share, batch_size, batches
        self._emptied = 0
        self._skipped = 0

    def add(self, partial: Partial, steps: int) -> None:
        for cause in partial.causes:
            notice(f"Skipped: {first_line(cause)}", any_rank=True)
        self._skipped += len(partial.causes)
        self._emptied += partial.emptied
        seen = steps * self._batch_size
        judged = max(seen, min(_SAMPLES_BEFORE_JUDGING, self._batches * self._batch_size))
        if self._skipped > max(_ALWAYS_ALLOWED, self._max_share * judged):
            raise DataError(
                f"{self._skipped:,} of the {seen:,} samples so far are bad, more than "
                f"loader.max_bad_share={self._max_share:g} allows. Raise it, or mend the data. "
                f"The last:\n{partial.causes[-1]}"
            )

    def require_some(self) -> None:
        if self._emptied == self._batches:
            raise DataError("Every sample of the epoch is bad.\nSee the causes above.")
