"""An ordered map of a job over steps, with workers that last from one pass to the next."""

import os
import weakref
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, Literal, Protocol

from pipelines.errors import DataError
from pipelines.execution.choice import Choice, choose
from pipelines.execution.job import Job
from pipelines.execution.processes import ProcessPool
from pipelines.execution.threads import ThreadPool
from pipelines.protocols import Mode, Step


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


class Executor:
    def __init__(
        self,
        job: Job,
        mode: Mode,
        workers: int | Literal["auto"],
        prefetch: int | Literal["auto"],
        timeout: float | None,
    ) -> None:
        self.job = job
        self._settings = mode, workers, prefetch, timeout
        self._pool: Pool | None = None
        self._owner = os.getpid()
        self._choice: Choice | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, (self.job, *self._settings)

    @property
    def choice(self) -> Choice:
        if self._choice is None:
            mode, workers, _, timeout = self._settings
            self._choice = choose(mode, workers, self.job.work)
            if timeout and self._choice.mode == "inline":
                self._choice = Choice("thread", 1, "only a worker can be given a timeout")
        return self._choice

    def map(self, steps: Iterator[Step]) -> Iterator[Any]:
        """The batches in order. The caller must not go on with an earlier map after this one."""
        if self._owner != os.getpid():  # forked: the workers belong to the parent
            self._pool, self._choice, self._owner = None, None, os.getpid()
        if self.choice.mode == "inline":
            return map(self.job.run, self.job.read_ahead.leading(steps, 2))
        return self._on_workers(steps)

    def _on_workers(self, steps: Iterator[Step]) -> Iterator[Any]:
        _, _, prefetch, timeout = self._settings
        depth = 2 * self.choice.workers if prefetch == "auto" else prefetch
        pool = self._pool or self._start()
        pool.discard()
        pending: deque[Step] = deque()

        def top_up() -> None:
            for step in islice(steps, depth - len(pending)):
                pending.append(step)
                pool.submit(step)

        while True:
            try:
                top_up()
                if not pending:
                    return
                if not pool.wait(timeout or None):
                    raise self._timed_out(pending[0], timeout)
            except BaseException:  # a message may be half sent or read, or a worker stuck
                pool.close(patient=False)
                self.close()
                raise
            pending.popleft()
            top_up()
            yield pool.take()

    def _start(self) -> Pool:
        kind = ThreadPool if self.choice.mode == "thread" else ProcessPool
        self._pool = pool = kind(self.job, self.choice.workers)
        self._stop = weakref.finalize(self, _close_own, pool, os.getpid())
        return pool

    def _timed_out(self, step: Step, timeout: float | None) -> DataError:
        return DataError(
            f"Waited {timeout:g} seconds for {self.job.name_batch(step)}.\n"
            "Check the storage that they are on, or raise loader.timeout."
        )

    def close(self) -> None:
        if self._pool:
            self._pool = None
            self._stop()


def _close_own(pool: Pool, owner: int) -> None:
    if owner == os.getpid():
        pool.close()
