"""Workers that are threads of this process."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from queue import SimpleQueue
from typing import Any

from pipelines.core import global_generators
from pipelines.core.steps import Step
from pipelines.system.libc import limit_openmp_to_this_thread

_SECONDS_TO_FINISH = 5.0

_Task = tuple[Future[Any], Step]


class ThreadPool:
    """Its threads are daemons, unlike ThreadPoolExecutor's: a stuck read must not block exit."""

    def __init__(
        self, job: Callable[[Step], Any], workers: int, timeout: float | None = None
    ) -> None:
        self._tasks: SimpleQueue[_Task | None] = SimpleQueue()
        self._pending: deque[Future[Any]] = deque()
        self._threads = [
            threading.Thread(
                target=_work, args=(job, self._tasks), name=f"pipelines-{n}", daemon=True
            )
            for n in range(workers)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, step: Step) -> None:
        self._pending.append(Future())
        self._tasks.put((self._pending[-1], step))

    def wait(self, timeout: float | None) -> bool:
        try:
            self._pending[0].exception(timeout)
        except TimeoutError:
            return False
        return True

    def take(self) -> Any:
        return self._pending.popleft().result()

    def forget_finished(self) -> None:
        """For a job whose answers nobody takes."""
        while self._pending and self._pending[0].done():
            self._pending.popleft()

    def discard(self) -> None:
        while self._pending:
            self._pending.pop().cancel()

    def close(self, patient: bool = True) -> None:
        self.discard()
        for _ in self._threads:
            self._tasks.put(None)
        deadline = time.monotonic() + (_SECONDS_TO_FINISH if patient else 0.0)
        while self._threads:
            thread = self._threads.pop()
            if thread is not threading.current_thread():  # the garbage collector runs anywhere
                thread.join(max(0.0, deadline - time.monotonic()))


def _work(job: Callable[[Step], Any], tasks: "SimpleQueue[_Task | None]") -> None:
    _keep_torch_to_this_thread()
    global_generators.set_may_touch(False)
    while task := tasks.get():
        _run(job, *task)
        del task  # or an idle thread would keep its last batch alive


def _run(job: Callable[[Step], Any], future: Future[Any], step: Step) -> None:
    if future.set_running_or_notify_cancel():
        try:
            future.set_result(job(step))
        except BaseException as error:
            future.set_exception(error)


def _keep_torch_to_this_thread() -> None:
    """Or each worker would start a team of its own. `torch.set_num_threads` is for all threads."""
    if torch := sys.modules.get("torch"):
        torch.get_num_threads()  # torch sets a thread's count at its first call, so that goes first
        limit_openmp_to_this_thread()
