"""Workers that are processes. Each has its own connection, so one that dies harms no other.

torch's DataLoader is not used as the pool: it cannot replace a worker, raises from a signal
handler anywhere in the training loop, and ties a descriptor and /dev/shm to each large batch.
"""

import multiprocessing
import signal
import threading
import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import notice
from pipelines.system.forking import start_method
from pipelines.workers import transport
from pipelines.workers.process_main import Failure, PickledJob, WorkerJob, serve

_SECONDS_BETWEEN_CHECKS = 1.0


@contextmanager
def _interrupts_deferred() -> Iterator[None]:
    """Python swallows a Ctrl-C that arrives while its fork handlers run."""
    usual, arrived = signal.getsignal(signal.SIGINT), []
    if not callable(usual) or threading.current_thread() is not threading.main_thread():
        yield
        return
    signal.signal(signal.SIGINT, lambda *details: arrived.append(details))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, usual)
    if arrived:
        usual(*arrived[0])


class _Worker:
    def __init__(self, job: WorkerJob) -> None:
        method = start_method()
        context: Any = multiprocessing.get_context(method)
        self.connection, theirs = context.Pipe()
        inherited = self.connection if method == "fork" else None
        self.process = context.Process(
            target=serve, args=(PickledJob(job), theirs, inherited), daemon=True
        )
        self.receiver = transport.Receiver(self.connection)
        self.started = False
        with theirs, _interrupts_deferred():
            self.process.start()

    def tell(self, pass_number: int, task: Any) -> None:
        with suppress(OSError):  # its death is noticed when its answer is due
            self.connection.send((pass_number, task, self.receiver.finished_loans()))

    def stop(self) -> None:
        self.process.kill()
        self.process.join()
        self.connection.close()


class ProcessPool:
    """Deals tasks to its workers in turn."""

    def __init__(self, job: WorkerJob, workers: int) -> None:
        if multiprocessing.current_process().daemon:
            raise ConfigError(
                "loader.mode is process, but this process is a daemon and may not start others.\n"
                "Pass loader.mode=thread."
            )
        self._job = job
        self._pending: deque[tuple[int, Any]] = deque()
        self._pass_number = self._submitted = 0
        self._answer: Any = None
        self._workers: list[_Worker] = []
        try:
            self._workers.extend(_Worker(job) for _ in range(workers))
        except BaseException:
            self.close()
            raise

    def submit(self, task: Any) -> None:
        seat = self._submitted % len(self._workers)
        self._submitted += 1
        self._pending.append((seat, task))
        self._workers[seat].tell(self._pass_number, task)

    def wait(self, timeout: float | None) -> bool:
        (seat, task), since, deaths = self._pending[0], time.monotonic(), 0
        while True:
            worker = self._workers[seat]
            try:
                if not worker.connection.poll(min(timeout or 1e9, _SECONDS_BETWEEN_CHECKS)):
                    if not worker.process.is_alive():  # a child of its own holds the connection
                        raise EOFError
                    if timeout and worker.started and time.monotonic() - since >= timeout:
                        return False
                    continue
                parts = worker.receiver.receive()
            except (EOFError, ConnectionError):
                deaths += 1
                self._replace(seat, task, deaths)
                continue
            except OSError as error:
                if error.errno is not None:
                    raise
                continue  # half a message: the end of the connection comes next
            number, self._answer = transport.deserialise(parts)
            if number == self._pass_number:
                return True
            worker.started = True
            since = time.monotonic()

    def take(self) -> Any:
        self._pending.popleft()
        answer, self._answer = self._answer, None
        if isinstance(answer, Failure):
            answer.reraise()
        return answer

    def _replace(self, seat: int, task: Any, deaths: int) -> None:
        dead = self._workers[seat]
        dead.stop()
        code = dead.process.exitcode
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        if not dead.started and code >= 0:
            raise ConfigError(
                f"A worker process {how} while starting.\nWhere workers are spawned, a script must "
                'keep its work under `if __name__ == "__main__":`. Or pass loader.mode=thread.'
            )
        if deaths > 1:
            raise DataError(
                f"A worker process {how}, again on {self._job.name_batch(task)}.\n"
                "Check these samples with loader.workers=0, and that memory suffices."
            )
        notice(f"A worker process {how}. A new one redoes its batches.", any_rank=True)
        self._workers[seat] = _Worker(self._job)
        for owner, pending in self._pending:
            if owner == seat:
                self._workers[seat].tell(self._pass_number, pending)

    def discard(self) -> None:
        if self._pending:
            self._pending.clear()
            self._pass_number += 1
            for worker in self._workers:
                worker.tell(self._pass_number, None)

    def close(self, patient: bool = True) -> None:
        while self._workers:
            self._workers.pop().stop()
