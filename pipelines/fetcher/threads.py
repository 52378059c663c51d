"""Threads for calls that wait on the network.

Futures and semaphores take their locks in Python code, so hundreds of threads would queue behind
one that has lost the GIL there. These stand on `SimpleQueue`, which does not.
"""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
R = TypeVar("R")


class Threads:
    """Starts each call at once. Its threads are daemons, as a stuck one must not block exit."""

    def __init__(self) -> None:
        self._calls: SimpleQueue[tuple[Callable[[], Any], Outcomes[Any]] | None] = SimpleQueue()
        self._idle = Permits(0)

    def start(self, call: Callable[[], R], outcomes: "Outcomes[R] | None" = None) -> "Outcomes[R]":
        outcomes = outcomes or Outcomes()
        self._calls.put((call, outcomes))
        if not self._idle.take(timeout=0):
            threading.Thread(target=self._work, name="fetcher", daemon=True).start()
        return outcomes

    def map(self, call: Callable[[T], R], items: Iterable[T], width: int) -> Iterator[R]:
        """In order, with at most `width` calls at a time."""
        running = deque[Outcomes[R]]()
        for item in items:
            running.append(self.start(partial(call, item)))
            if len(running) >= width:
                yield running.popleft().first()
        yield from (outcomes.first() for outcomes in running)

    def each(self, call: Callable[[T], R], items: Sequence[T], width: int) -> list[R]:
        """Cheaper than `map` for many short calls. After one has failed, no other is begun."""
        results: list[Any] = [None] * len(items)
        waiting = enumerate(items)

        def work() -> None:
            try:
                for at, item in waiting:
                    results[at] = call(item)
            finally:
                deque(waiting, maxlen=0)

        outcomes: Outcomes[None] = Outcomes()
        for started in [self.start(work, outcomes) for _ in range(min(width, len(items)))]:
            started.first()
        return results

    def close(self) -> None:
        self._calls.put(None)

    def _work(self) -> None:
        while task := self._calls.get():
            call, outcomes = task
            outcomes.add(call)
            del task, call, outcomes  # or an idle thread would keep its last answer alive
            self._idle.give()
        self._calls.put(None)


class Outcomes(Generic[R]):
    """What some calls have returned or raised."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[tuple[Any, BaseException | None]] = SimpleQueue()

    def add(self, call: Callable[[], R]) -> None:
        try:
            self._queue.put((call(), None))
        except BaseException as error:
            self._queue.put((None, error))

    def first(self, timeout: float | None = None) -> R:
        """Raises `queue.Empty` if none comes in time."""
        result, error = self._queue.get(timeout=timeout)
        if error:
            raise error
        return cast(R, result)


class Permits:
    """A semaphore."""

    def __init__(self, count: int) -> None:
        self._free: SimpleQueue[bool] = SimpleQueue()
        for _ in range(count):
            self.give()

    def take(self, timeout: float | None = None) -> bool:
        try:
            return self._free.get(timeout=timeout)
        except Empty:
            return False

    def give(self) -> None:
        self._free.put(True)
