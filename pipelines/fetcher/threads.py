"""Threads for calls that wait on the network."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future
from functools import partial
from queue import SimpleQueue
from typing import Any, TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Threads:
    """Starts each call at once. Its threads are daemons, as a stuck one must not block exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Future[Any], Callable[[], Any]] | None] = SimpleQueue()
        self._idle = threading.Semaphore(0)

    def start(self, call: Callable[[], R]) -> Future[R]:
        future: Future[R] = Future()
        self._calls.put((future, call))
        if not self._idle.acquire(blocking=False):
            threading.Thread(target=self._work, name="fetcher", daemon=True).start()
        return future

    def map(self, call: Callable[[T], R], items: Iterable[T], width: int) -> Iterator[R]:
        """In order, with at most `width` calls at a time."""
        running = deque[Future[R]]()
        for item in items:
            running.append(self.start(partial(call, item)))
            if len(running) >= width:
                yield running.popleft().result()
        yield from (future.result() for future in running)

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        while task := self._calls.get():
            future, call = task
            try:
                future.set_result(call())
            except BaseException as error:
                future.set_exception(error)
            del task, future, call  # or an idle thread would keep its last answer alive
            self._idle.release()
        self._calls.put(None)
