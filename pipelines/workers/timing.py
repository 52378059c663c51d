"""Times the stages of a job by wrapping them, so that they need know nothing of it."""

import copy
import os
import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from time import perf_counter, thread_time, time
from typing import Any, NamedTuple

from pipelines.batch.job import Job
from pipelines.batch.prefetching import Prefetcher
from pipelines.batch.read_parts import ReadPart
from pipelines.core.deferred import Kinds, holds_deferred, realised
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.protocols import Array, Columns
from pipelines.core.steps import Batches, Step
from pipelines.core.work import work_of
from pipelines.fetcher.link import seconds_in_calls
from pipelines.transforms.chain import Link
from pipelines.workers.executor import Executor
from pipelines.workers.mode_choice import WorkerSettings

READ, DECODE, RESIZE, COLLATE, PLAN = "read", "decode", "resize and crop", "collate", "plan"
REALISE = "realise"

_MOST_SPANS_KEPT = 200_000
_SAME_MACHINE_SECONDS = 1.0
_this_thread = threading.local()


class Span(NamedTuple):
    stage: str
    lane: tuple[int, str]
    """The process and the thread."""
    start: float
    """By `perf_counter` on the loader's machine, which all its processes share."""
    stop: float
    seconds: float
    """Without the spans inside it."""
    cpu_seconds: float
    store_seconds: float
    """Waiting for remote bytes, or for a fetcher that is busy with other requests."""
    depth: int


def stage_of(transform: str) -> str:
    return (
        f"{transform} (yours)" if transform in (READ, DECODE, COLLATE, PLAN, REALISE) else transform
    )


def own_lane() -> tuple[int, str]:
    return os.getpid(), threading.current_thread().name


@dataclass(slots=True)
class _InnerTime:
    """What the spans inside an open span have taken so far."""

    seconds: float = 0.0
    cpu: float = 0.0
    store: float = 0.0


class _Log:
    def __init__(self) -> None:
        self.spans: list[Span] = []
        self._lane, self._inner = own_lane(), [_InnerTime()]

    def time(self, stage: str, call: Callable[..., Any], *arguments: Any) -> Any:
        self._inner.append(_InnerTime())
        start, cpu, store = perf_counter(), thread_time(), seconds_in_calls()
        try:
            return call(*arguments)
        finally:
            store, cpu, stop = seconds_in_calls() - store, thread_time() - cpu, perf_counter()
            inner, outer = self._inner.pop(), self._inner[-1]
            outer.seconds += stop - start
            outer.cpu += cpu
            outer.store += store
            own = stop - start - inner.seconds, cpu - inner.cpu, store - inner.store
            self.spans.append(Span(stage, self._lane, start, stop, *own, len(self._inner) - 1))


def _timed(stage: str, call: Callable[..., Any], *arguments: Any) -> Any:
    return _this_thread.log.time(stage, call, *arguments)


class _TimedStage:
    def __init__(self, stage: str, call: Callable[..., Any]) -> None:
        self._stage, self._call, self.work = stage, call, work_of(call)

    def __call__(self, *arguments: Any) -> Any:
        return _timed(self._stage, self._call, *arguments)


def _with_timed_pictures(columns: Columns) -> Columns:
    """Pictures are decoded by whichever stage first needs pixels, which is not to blame for it."""
    return {
        name: list(map(_with_timing, column)) if holds_deferred(column) else column
        for name, column in columns.items()
    }


class _TimedImage(DeferredImage):
    def realise(self) -> Array:
        pixels: Array = _timed(RESIZE, super().realise) if self.edits else super().realise()
        return pixels


def _with_timing(value: Any) -> Any:
    if type(value) is not DeferredImage:
        return value
    return _TimedImage(*value)._replace(decode=partial(_timed, DECODE, value.decode))


def _realised_apart(columns: Columns, keep: Kinds = ()) -> Columns:
    """A plugin's deferred values cannot be wrapped as pictures are, so they get a stage."""
    keep = (DeferredImage, *keep)
    if any(holds_deferred(column, keep) for column in columns.values()):
        columns = _timed(REALISE, realised, columns, keep)
    return columns


class _TimedLink:
    def __init__(self, link: Link) -> None:
        self.name, self._link = link.name, link

    def __call__(self, columns: Columns, *arguments: Any) -> Any:
        columns = _realised_apart(columns, self._link.takes_deferred)
        columns = _timed(stage_of(self.name), self._link, columns, *arguments)
        return _with_timed_pictures(columns) if self.name.startswith("decode.") else columns


class _TimedJob(Job):
    clock_offset: float
    """That of the loader's machine."""

    def run(self, step: Step) -> tuple[Any, list[Span]]:
        log = _this_thread.log = _Log()
        batch = super().run(step)
        return batch, [*(span for part in self.parts for span in part.spans), *self._of(log)]

    def read_part(self, step: Step) -> ReadPart:
        log = _Log()
        part: ReadPart = log.time(READ, super().read_part, step)
        return part._replace(spans=self._of(log))

    def _read(self, step: Step, seeded: bool) -> Columns:
        return _with_timed_pictures(_timed(READ, super()._read, step, seeded))

    def _of(self, log: _Log) -> list[Span]:
        """Its spans, by the clock of the loader's machine."""
        if abs(shift := _clock_offset() - self.clock_offset) < _SAME_MACHINE_SECONDS:
            return log.spans
        return [s._replace(start=s.start + shift, stop=s.stop + shift) for s in log.spans]


def _clock_offset() -> float:
    return time() - perf_counter()


def _all_realised(columns: Columns) -> Columns:
    return realised(_realised_apart(columns))


class TimedExecutor(Executor):
    def __init__(
        self, job: Job, settings: WorkerSettings, prefetcher: Prefetcher | None = None
    ) -> None:
        chain: Any = copy.copy(job.transform)
        chain.links = list(map(_TimedLink, chain.links))
        collate = _TimedStage(COLLATE, job.collate)
        timed = _TimedJob(
            job.source, job.read, chain, collate, job.skips, job.read_ahead, job.stand_ins
        )
        timed.long_samples, timed.realise = job.long_samples, _all_realised
        timed.clock_offset = _clock_offset()
        super().__init__(timed, settings, prefetcher)
        self._untimed = job
        self.spans: deque[Span] = deque(maxlen=_MOST_SPANS_KEPT)
        self._seconds: dict[str, float] = defaultdict(float)

    def __reduce__(self) -> tuple[Any, ...]:
        return TimedExecutor, (self._untimed, self.settings, self._given_prefetcher)

    def map(self, steps: Iterator[Step]) -> Batches:
        log = _Log()
        for step, (batch, spans) in super().map(self._planned(steps, log)):
            for span in (*log.spans, *spans):
                self.spans.append(span)
                self._seconds[span.stage] += span.seconds
            log.spans.clear()
            yield step, batch

    def _planned(self, steps: Iterator[Step], log: _Log) -> Iterator[Step]:
        """A stream is read as its steps are made."""
        stage = READ if self.job.source.capabilities.is_stream else PLAN
        while (step := log.time(stage, next, steps, None)) is not None:
            yield step

    def stage_seconds(self, reset: bool) -> dict[str, float]:
        seconds: dict[str, float] = dict(self._seconds)
        if reset:
            self._seconds.clear()
            self.spans.clear()
        return seconds
