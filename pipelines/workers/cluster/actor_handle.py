"""The trainer's end of one actor: its calls under way, and how long it takes over them."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import dataclass, field
from queue import SimpleQueue
from typing import Any, NamedTuple

import ray

from pipelines.workers.cluster.actor_main import ActorAnswer


@dataclass(eq=False)
class Call:
    actor: "ActorHandle"
    queue: "CallQueue"
    on_answer: Callable[[Any], None] | None
    on_failure: Callable[[BaseException], None] | None = None
    """For when this very call may be to blame for its loss."""
    sent: float = field(default_factory=time.monotonic)
    is_answered: bool = False
    is_lost: bool = False

    def answer(self, value: Any) -> None:
        on_answer, self.is_answered = self.on_answer, True
        self._end()
        if on_answer:
            on_answer(value)

    def lose(self, blamed_for: BaseException | None = None) -> None:
        on_failure, self.is_lost = self.on_failure, True
        self._end()
        if blamed_for and on_failure:
            on_failure(blamed_for)

    def _end(self) -> None:
        """They refer to its step, and that cycle would keep the samples until a collection."""
        self.on_answer = self.on_failure = None


class CallResult(NamedTuple):
    call: Call
    at: float
    value: Any
    error: BaseException | None


class CallQueue:
    """The calls that one thread of an actor has yet to answer, in order."""

    def __init__(self) -> None:
        self.calls: deque[Call] = deque()
        self.answered_at = 0.0
        self.durations: deque[float] = deque(maxlen=2)
        self._is_warm = False

    @property
    def pace(self) -> float | None:
        """The seconds for a call. One hiccup does not count, nor the first call's imports."""
        return min(self.durations, default=None)

    def busy_for(self, now: float) -> float:
        return now - max(self.answered_at, self.calls[0].sent) if self.calls else 0.0

    def finish(self, result: CallResult) -> None:
        if self._is_warm and result.error is None:
            self.durations.append(max(1e-4, result.at - max(self.answered_at, result.call.sent)))
        self.calls.remove(result.call)
        self.answered_at, self._is_warm = result.at, True

    def forget_pace(self) -> None:
        self.durations.clear()


class ActorHandle:
    """Ray fetches the answers in the background, and they are put into `results`."""

    def __init__(self, seat: int, remote: Any, results: "SimpleQueue[CallResult]") -> None:
        self.seat, self.remote, self._results = seat, remote, results
        self.setup, self.batches, self.reads = CallQueue(), CallQueue(), CallQueue()
        self.node: str | None = None
        """Known once the cluster has found room for it."""
        self.node_id: str | None = None
        self.job: object = None
        """The one that it has loaded."""
        self.is_dead = False
        self.fetched: dict[str, Any] = {}
        self.tickets: dict[Call, int] = {}
        """Under which it fetches the bytes for those calls."""

    def expect(self, reference: Any, call: Call) -> Call:
        call.queue.calls.append(call)
        results = self._results
        reference.future().add_done_callback(lambda done: results.put(_result_of(call, done)))
        return call

    def kill(self, is_connected: bool) -> None:
        self.is_dead = True
        for call in (*self.batches.calls, *self.reads.calls):
            call.lose()
        if is_connected:  # or Ray would start a cluster in which to look for it
            with suppress(Exception):
                ray.kill(self.remote)


def _result_of(call: Call, done: "Future[Any]") -> CallResult:
    """On Ray's thread, so that the copy is made during the training step."""
    try:
        if isinstance(value := done.result(), ActorAnswer):
            value = value._replace(batch=value.batch.writable())
    except BaseException as error:
        return CallResult(call, time.monotonic(), None, error)
    return CallResult(call, time.monotonic(), value, None)
