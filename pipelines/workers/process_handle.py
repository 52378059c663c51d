"""One worker process, as its parent sees it."""

import multiprocessing
import threading
import time
from typing import Any

from pipelines.core.global_generators import Snapshot
from pipelines.system.connections import limit_waits
from pipelines.system.forking import before_fork, start_method
from pipelines.system.interrupts import interrupts_deferred
from pipelines.workers import transport
from pipelines.workers.process_main import PickledJob, WorkerJob, serve

# On top of loader.timeout. A spawned worker imports the whole script first.
_SECONDS_TO_START = {"fork": 5.0, "forkserver": 120.0, "spawn": 120.0}
_SECONDS_TO_DIE = 5.0

_this_thread = threading.local()


class ProcessHandle:
    """With a `timeout`, no call waits for ever on a worker that is frozen."""

    def __init__(self, job: WorkerJob, timeout: float | None) -> None:
        method = start_method()
        context: Any = multiprocessing.get_context(method)
        self.connection, theirs = context.Pipe()
        inherited = self.connection if method == "fork" else None
        self.process = context.Process(
            target=serve, args=(PickledJob(job), theirs, inherited), daemon=True
        )
        self.receiver = transport.Receiver(self.connection)
        self.started = self.stalled = False
        self._timeout, self._to_start = timeout, _SECONDS_TO_START[method]
        self._limit_waits()
        _this_thread.is_starting = True
        try:
            with theirs, interrupts_deferred():
                self.process.start()
        finally:
            _this_thread.is_starting = False

    def note_start(self) -> None:
        if not self.started:
            self.started, self._to_start = True, 0.0
            self._limit_waits()

    def is_overdue(self, since: float, timeout: float | None) -> bool:
        return bool(timeout and time.monotonic() - since >= timeout + self._to_start)

    def _limit_waits(self) -> None:
        if self._timeout:
            limit_waits(self.connection, self._timeout + self._to_start)

    def tell(self, pass_number: int, task: Any) -> None:
        if self.stalled:
            return
        message = transport.pickled((pass_number, task, self.receiver.finished_loans()))
        try:
            self.connection.send_bytes(message)
        except BlockingIOError:
            self.stalled = True
        except OSError:
            pass  # its death is noticed when its answer is due

    def stop(self) -> None:
        self.process.kill()
        self.process.join(_SECONDS_TO_DIE)  # one that waits on a dead file server cannot
        self.connection.close()


def _wait_for_draws_to_end() -> None:
    """Another thread may hold a generator's lock, which would stay locked in the child.

    Reading the generators waits for their locks, and the GIL then holds back the next draw.
    """
    if getattr(_this_thread, "is_starting", False) and threading.active_count() > 1:
        Snapshot()


before_fork(_wait_for_draws_to_end)
