"""Times the stages of a job by wrapping them, so that they need know nothing of it."""

import copy
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from time import perf_counter, thread_time
from typing import Any, NamedTuple

from pipelines.batch.job import Job
from pipelines.core.columns import is_lazy
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.protocols import Array, Columns, Step, work_of
from pipelines.workers.executor import Executor
from pipelines.workers.mode_choice import WorkerSettings

READ, DECODE, RESIZE, COLLATE, PLAN = "read", "decode", "resize and crop", "collate", "plan"

_MOST_SPANS_KEPT = 200_000
_this_thread = threading.local()


class Span(NamedTuple):
    stage: str
    lane: tuple[int, str]
    """The process and the thread."""
    start: float
    """By `perf_counter`, which all processes of a machine share."""
    stop: float
    seconds: float
    """Without the spans inside it."""
    cpu_seconds: float
    depth: int


def stage_of(transform: str) -> str:
    return f"{transform} (yours)" if transform in (READ, DECODE, COLLATE, PLAN) else transform


def own_lane() -> tuple[int, str]:
    return os.getpid(), threading.current_thread().name


class _Log:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._lane, self._inner = own_lane(), [[0.0, 0.0]]

    def time(self, stage: str, call: Callable[..., Any], *arguments: Any) -> Any:
        self._inner.append([0.0, 0.0])
        start, cpu = perf_counter(), thread_time()
        try:
            return call(*arguments)
        finally:
            cpu, stop = thread_time() - cpu, perf_counter()
            inner, inner_cpu = self._inner.pop()
            self._inner[-1][0] += stop - start
            self._inner[-1][1] += cpu
            own = stop - start - inner, cpu - inner_cpu
            self.spans.append(Span(stage, self._lane, start, stop, *own, len(self._inner) - 1))


def _timed(stage: str, call: Callable[..., Any], *arguments: Any) -> Any:
    return _this_thread.log.time(stage, call, *arguments)


class _TimedStage:
    def __init__(self, stage: str, call: Callable[..., Any], name: str = "") -> None:
        self._stage, self._call, self.name, self.work = stage, call, name, work_of(call)

    def __call__(self, *arguments: Any) -> Any:
        return _timed(self._stage, self._call, *arguments)


class _Reading(_TimedStage):
    """Pictures are decoded by whichever stage first needs pixels, which is not to blame for it."""

    def __call__(self, *arguments: Any) -> Columns:
        columns: Columns = super().__call__(*arguments)
        for name in [name for name, column in columns.items() if is_lazy(column)]:
            columns[name] = [
                _TimedImage(*image)._replace(decode=partial(_timed, DECODE, image.decode))
                for image in columns[name]
            ]
        return columns


class _TimedImage(DeferredImage):
    def pixels(self) -> Array:
        pixels: Array = _timed(RESIZE, super().pixels) if self.edits else super().pixels()
        return pixels


class _TimedJob(Job):
    def run(self, step: Step) -> tuple[Any, list[Span]]:
        log = _this_thread.log = _Log()
        return super().run(step), log.spans


class TimedExecutor(Executor):
    def __init__(self, job: Job, settings: WorkerSettings) -> None:
        chain: Any = copy.copy(job.transform)
        chain.links = [_TimedStage(stage_of(link.name), link, link.name) for link in chain.links]
        read, collate = _Reading(READ, job.read), _TimedStage(COLLATE, job.collate)
        super().__init__(
            _TimedJob(job.source, read, chain, collate, job.skips, job.read_ahead), settings
        )
        self._untimed = job
        self.spans: deque[Span] = deque(maxlen=_MOST_SPANS_KEPT)
        self._seconds: dict[str, float] = defaultdict(float)

    def __reduce__(self) -> tuple[Any, ...]:
        return TimedExecutor, (self._untimed, self.settings)

    def map(self, steps: Iterator[Step]) -> Iterator[tuple[Step, Any]]:
        log = _Log()
        for step, (batch, spans) in super().map(self._planned(steps, log)):
            for span in (*log.spans, *spans):
                self.spans.append(span)
                self._seconds[span.stage] += span.seconds
            log.spans.clear()
            yield step, batch

    def _planned(self, steps: Iterator[Step], log: _Log) -> Iterator[Step]:
        """A stream is read as its steps are made."""
        stage = PLAN if hasattr(self.job.source, "read") else READ
        while (step := log.time(stage, next, steps, None)) is not None:
            yield step

    def stage_seconds(self, reset: bool) -> dict[str, float]:
        seconds: dict[str, float] = dict(self._seconds)
        if reset:
            self._seconds.clear()
            self.spans.clear()
        return seconds
