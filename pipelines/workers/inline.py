"""No workers: each batch is made when it is asked for."""

from collections import deque
from typing import Any

from pipelines.batch.job import Job
from pipelines.core import global_generators
from pipelines.core.steps import Step
from pipelines.core.work import Work


class InlinePool:
    """A submitted step is only announced, so that storage works while the training loop does."""

    def __init__(self, job: Job, workers: int, timeout: float | None = None) -> None:
        self._job = job
        self._pending: deque[Step] = deque()

    def submit(self, step: Step) -> None:
        self._job.read_ahead.announce(step)
        self._pending.append(step)

    def wait(self, timeout: float | None) -> bool:
        return True

    def take(self) -> Any:
        step = self._pending.popleft()
        if self._job.work is not Work.UNKNOWN or global_generators.may_touch():
            return self._job.run(step)
        with global_generators.watched():
            return self._job.run(step)

    def discard(self) -> None:
        self._pending.clear()

    def close(self, patient: bool = True) -> None:
        self.discard()
