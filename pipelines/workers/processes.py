"""Workers that are processes. Each has its own connection, so one that dies harms no other.

torch's DataLoader is not used as the pool: it cannot replace a worker, raises from a signal
handler anywhere in the training loop, and ties a descriptor and /dev/shm to each large batch.
"""

import multiprocessing
import time
from collections import deque
from typing import Any

from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import notice
from pipelines.system.interrupts import interrupts_deferred
from pipelines.workers import transport
from pipelines.workers.process_handle import ProcessHandle
from pipelines.workers.process_main import FORKED_WITH_A_LOCK, Failure, WorkerJob

_SECONDS_BETWEEN_CHECKS = 1.0
_MOST_FORKS = 20


class ProcessPool:
    """Deals tasks to its workers in turn."""

    def __init__(self, job: WorkerJob, workers: int, timeout: float | None = None) -> None:
        if multiprocessing.current_process().daemon:
            raise ConfigError(
                "loader.mode is process, but this process is a daemon and may not start others.\n"
                "Pass loader.mode=thread."
            )
        self._job, self._timeout = job, timeout
        self._pending: deque[tuple[int, Any]] = deque()
        self._pass_number = self._submitted = 0
        self._answer: Any = None
        self._workers: list[ProcessHandle] = []
        try:
            self._workers.extend(ProcessHandle(job, timeout) for _ in range(workers))
        except BaseException:
            self.close()
            raise

    def submit(self, task: Any) -> None:
        seat = self._submitted % len(self._workers)
        self._submitted += 1
        self._pending.append((seat, task))
        self._workers[seat].tell(self._pass_number, task)

    def wait(self, timeout: float | None) -> bool:
        (seat, task), since, exit_codes = self._pending[0], time.monotonic(), list[int]()
        while not (timeout and any(each.stalled for each in self._workers)):
            worker = self._workers[seat]
            try:
                if not worker.connection.poll(min(timeout or 1e9, _SECONDS_BETWEEN_CHECKS)):
                    if not worker.process.is_alive():  # a child of its own holds the connection
                        raise EOFError
                    if worker.is_overdue(since, timeout):
                        return False
                    continue
                parts = worker.receiver.receive()
            except BlockingIOError:  # it froze in the middle of a message
                return False
            except (EOFError, ConnectionError):
                self._replace(seat, task, exit_codes)
                since = time.monotonic()
                continue
            except OSError as error:
                if error.errno is not None:
                    raise
                continue  # half a message: the end of the connection comes next
            number, self._answer = transport.deserialise(parts)
            if number == self._pass_number:
                return True
            worker.note_start()
            since = time.monotonic()
        return False

    def take(self) -> Any:
        self._pending.popleft()
        answer, self._answer = self._answer, None
        if isinstance(answer, Failure):
            answer.reraise()
        return answer

    def _replace(self, seat: int, task: Any, exit_codes: list[int]) -> None:
        """`exit_codes` are of the workers that have died on this task."""
        dead = self._workers[seat]
        dead.stop()
        exit_codes.append(dead.process.exitcode)
        if dead.started or exit_codes[-1] != FORKED_WITH_A_LOCK or len(exit_codes) > _MOST_FORKS:
            self._report_death(dead, task, exit_codes)
        self._workers[seat] = ProcessHandle(self._job, self._timeout)
        for owner, pending in self._pending:
            if owner == seat:
                self._workers[seat].tell(self._pass_number, pending)

    def _report_death(self, dead: ProcessHandle, task: Any, exit_codes: list[int]) -> None:
        *earlier, code = exit_codes
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        if not dead.started and code >= 0:
            raise ConfigError(
                f"A worker process {how} while starting.\nWhere workers are spawned, a script must "
                'keep its work under `if __name__ == "__main__":`. Or pass loader.mode=thread.'
            )
        if set(earlier) - {FORKED_WITH_A_LOCK} or len(exit_codes) > _MOST_FORKS:
            raise DataError(
                f"A worker process {how}, again on {self._job.name_batch(task)}.\n"
                "Check these samples with loader.workers=0, and that memory suffices."
            )
        notice(f"A worker process {how}. A new one redoes its batches.", any_rank=True)

    def discard(self) -> None:
        if self._pending:
            self._pending.clear()
            self._pass_number += 1
            for worker in self._workers:
                worker.tell(self._pass_number, None)

    def close(self, patient: bool = True) -> None:
        with interrupts_deferred():
            while self._workers:
                self._workers.pop().stop()
