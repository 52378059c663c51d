"""An ordered map of a job over steps, with workers that last from one pass to the next."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import Any, Protocol

from pipelines import buffers
from pipelines.errors import DataError
from pipelines.execution.choice import Choice, Wishes, choose, reconsider
from pipelines.execution.inline import InlinePool
from pipelines.execution.job import Job
from pipelines.execution.pace import Pace, Stopwatch
from pipelines.execution.processes import ProcessPool
from pipelines.execution.threads import ThreadPool
from pipelines.protocols import Step


class Pool(Protocol):
    """Answers come in the order in which their steps were submitted."""

    def submit(self, step: Step) -> None: ...

    def wait(self, timeout: float | None) -> bool:
        """Whether the next answer came in time."""

    def take(self) -> Any:
        """The answer that `wait` saw come. Raises what the job raised."""

    def discard(self) -> None:
        """Forgets all submitted steps."""

    def close(self, patient: bool = True) -> None: ...


_POOLS: dict[str, Callable[[Job, int], Pool]] = {
    "inline": InlinePool,
    "thread": ThreadPool,
    "process": ProcessPool,
}


class Executor:
    def __init__(self, job: Job, wishes: Wishes) -> None:
        self.job, self._wishes = job, wishes
        self._pool: Pool | None = None
        self._owner = os.getpid()
        self._choice: Choice | None = None
        self._proposal: Choice | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, (self.job, self._wishes)

    @property
    def choice(self) -> Choice:
        return self._choice or choose(self._wishes, self.job.work)

    def map(self, steps: Iterator[Step]) -> Iterator[Any]:
        """The batches in order. The caller must not go on with an earlier map after this one."""
        if self._owner != os.getpid():  # forked: the workers belong to the parent
            self._pool, self._choice, self._owner = None, None, os.getpid()
        first = choose(self._wishes, self.job.work)
        # Threads taken on for a cold first epoch would only slow down a warm second one.
        self._switch_to(first if first.mode == "inline" else self.choice)
        pending: deque[Step] = deque()
        stopwatch = None
        while self._await(steps, pending):
            assert self._pool is not None
            batch = self._pool.take()
            pace = stopwatch and stopwatch.answered()
            if pace and (better := self._confirmed(pace)):
                self._switch_to(better, pending)
                stopwatch = None
            elif stopwatch is None and self._wishes.adaptive:
                stopwatch = Stopwatch()  # only now, since a first batch includes start-up
            yield batch
            if stopwatch:
                stopwatch.asked()

    def _await(self, steps: Iterator[Step], pending: deque[Step]) -> bool:
        """Keeps the pool fed, and waits until its next answer can be taken, if there is one."""
        pool, (_, workers, _), wishes = self._pool, self.choice, self._wishes
        assert pool is not None
        ahead = 2 * max(1, workers) if wishes.prefetch == "auto" else wishes.prefetch
        try:
            for step in islice(steps, max(0, 1 + ahead - len(pending))):
                pending.append(step)
                pool.submit(step)
            if pending and not pool.wait(wishes.timeout or None):
                raise self._timed_out(pending[0], wishes.timeout)
        except BaseException:  # a message may be half sent or read, or a worker stuck
            pool.close(patient=False)
            self.close()
            raise
        return bool(pending and pending.popleft())

    def _confirmed(self, pace: Pace) -> Choice | None:
        """A better choice, once two windows in a row have spoken for it."""
        earlier, self._proposal = (
            self._proposal,
            reconsider(self.choice, self._wishes, self.job.work, pace),
        )
        return earlier if earlier == self._proposal != self.choice else None

    def _switch_to(self, choice: Choice, pending: Iterable[Step] = ()) -> None:
        if choice != self._choice:
            self.close()
        self._choice = choice
        if self._pool is None:
            self._pool = _POOLS[choice.mode](self.job, choice.workers)
            self._stop = weakref.finalize(self, _close_own, self._pool, os.getpid())
        self._pool.discard()
        for step in pending:
            self._pool.submit(step)

    def _timed_out(self, step: Step, timeout: float | None) -> DataError:
        return DataError(
            f"Waited {timeout:g} seconds for {self.job.name_batch(step)}.\n"
            "Check the storage that they are on, or raise loader.timeout."
        )

    def close(self) -> None:
        if self._pool:
            self._pool = None
            self._stop()
        buffers.release()


def _close_own(pool: Pool, owner: int) -> None:
    if owner == os.getpid():
        pool.close()
