"""Makes several small batches as one, and hands out its parts.

For short rows, a pass through the job costs several times the copying of the rows.
"""

from collections import deque
from collections.abc import Callable, Iterator
from itertools import chain, islice

import numpy as np

from pipelines.core.errors import DataError, is_outage
from pipelines.core.protocols import Array
from pipelines.core.steps import Batches, Step

# Few enough to stay in the processor's cache until they are handed out.
_MOST_BYTES, _MOST_SAMPLES = 1 << 20, 4096
# A view keeps all the parts alive, so among more than these each is a copy.
_MOST_VIEWS = 4


def samples_at_once(sample_bytes: int) -> int:
    return min(_MOST_BYTES // sample_bytes, _MOST_SAMPLES)


def merging(
    execute: Callable[[Iterator[Step]], Batches], most_samples: int, steps: Iterator[Step]
) -> Batches:
    """`execute(steps)`, for a job whose batches are dicts of arrays with a row for each sample."""
    merger = _Merger(steps, most_samples)
    answers = execute(iter(merger))
    while True:
        try:
            _, batch = next(answers)
        except StopIteration:
            return
        except DataError as error:
            if merger.has_failed or is_outage(error) or len(merger.pending[0]) == 1:
                raise
            break
        if type(batch) is not dict:  # some samples were skipped
            break
        yield from _split(batch, merger.pending.popleft())
    # One by one, the batches before a fault are delivered, and the fault is that of its own.
    yield from execute(chain(*merger.pending, steps))


class _Merger:
    """It begins with one step and then doubles, so that a first batch waits for no other."""

    def __init__(self, steps: Iterator[Step], most_samples: int) -> None:
        self._steps, self._most_samples = steps, most_samples
        self.pending: deque[list[Step]] = deque()
        """The parts of each step that has been given out."""
        self.has_failed = False
        """The steps themselves have raised an error, and so cannot be gone on with."""

    def __iter__(self) -> Iterator[Step]:
        count = 1
        while parts := self._take(count):
            self.pending.append(parts)
            yield _merged(parts)
            longest = max(1, *(len(step.indices) for step in parts))
            count = max(1, min(2 * count, self._most_samples // longest))

    def _take(self, count: int) -> list[Step]:
        try:
            return list(islice(self._steps, count))
        except DataError:
            self.has_failed = True
            raise


def _split(batch: dict[str, Array], parts: list[Step]) -> Batches:
    copies, start = len(parts) > _MOST_VIEWS, 0
    for step in parts:
        rows = slice(start, start + len(step.indices))
        yield (
            step,
            {name: each[rows].copy() if copies else each[rows] for name, each in batch.items()},
        )
        start = rows.stop


def _merged(parts: list[Step]) -> Step:
    """The steps of a pass all mark their repeats, or none does."""
    if len(parts) == 1:
        return parts[0]
    indices = np.concatenate([step.indices for step in parts])
    repeats = [step.repeats for step in parts if step.repeats is not None]
    return Step(parts[0].epoch, indices, np.concatenate(repeats) if repeats else None)
