"""Runs an imagined training loop over a timed loader."""

import time
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from operator import length_hint
from typing import Any, NamedTuple

from pipelines.assembly.pipeline import Pipeline
from pipelines.core.errors import ConfigError
from pipelines.core.progress import bar
from pipelines.diagnostics.variations import without_epoch_bar
from pipelines.loader import Loader
from pipelines.workers.timing import Span, TimedExecutor, own_lane

WAIT, TRAIN, HAND_OVER = "wait", "training step", "hand-over"

_USUAL_OVERSLEEP_SECONDS = 0.0005


class StageTime(NamedTuple):
    name: str
    seconds: float
    """For each batch."""
    cpu_seconds: float
    store_seconds: float = 0.0


@dataclass(frozen=True)
class Profile:
    stats: dict[str, Any]
    stages: list[StageTime]
    spans: list[Span]
    first_batch_seconds: float
    step_time: float
    fetched: dict[str, Any]
    """From stores, the start included."""
    actors: int = 0
    """Those that had found room on the cluster."""

    @property
    def batch_seconds(self) -> float:
        """The work in one batch, however many workers share it."""
        return sum(stage.seconds for stage in self.stages)

    @property
    def slowest(self) -> StageTime:
        return max(self.stages, key=lambda stage: stage.seconds)

    @property
    def store_share(self) -> float:
        """Of the work, whichever stages did the waiting."""
        return sum(stage.store_seconds for stage in self.stages) / self.batch_seconds

    @property
    def busy_cores(self) -> float:
        cpu_seconds = sum(stage.cpu_seconds for stage in self.stages) * self.stats["batches"]
        return float(cpu_seconds / self.stats["seconds"])

    def lanes(self) -> dict[str, list[Span]]:
        """The training loop first."""
        names = {own_lane(): "training loop"}
        lanes: dict[str, list[Span]] = defaultdict(list, {"training loop": []})
        for span in sorted(self.spans, key=lambda span: (span.start, span.depth)):
            # An actor names its threads, since the processes of several machines share numbers.
            name = span.lane[1] if self.stats["mode"] == "ray" else f"worker {len(names)}"
            lanes[names.setdefault(span.lane, name)].append(span)
        return lanes


def _epochs_of(loader: Loader, pipeline: Pipeline) -> Iterator[Any]:
    """Batches without end, unless the data can be read only once."""
    while length_hint(loader, 1):
        yield from loader
        if pipeline.job.source.capabilities.is_single_pass:
            return


def profile(pipeline: Pipeline, step_time: float, max_batches: int, seconds: float) -> Profile:
    """The first batch, which includes starting the workers, is left out unless it is alone."""
    own: list[Span] = []

    def note(stage: str, start: float) -> float:
        now = time.perf_counter()
        own.append(Span(stage, own_lane(), start, now, now - start, 0.0, 0.0, -1))
        return now

    shown = pipeline.options.progress is not False
    with (
        Loader(without_epoch_bar(pipeline, timing=True)) as loader,
        bar("Profiling", unit="batches", total=max_batches, shown=shown) as counter,
    ):
        executor = loader._executor
        assert isinstance(executor, TimedExecutor)
        asked, first = time.perf_counter(), None
        executor.start_actors()
        for _ in _epochs_of(loader, pipeline):
            answered = note(WAIT, asked)
            if first is None:
                first = list(executor.spans), loader.stats(reset=True)
            if len(own) > 2 * max_batches or answered - own[0].stop > seconds:
                break
            if step_time:
                time.sleep(step_time)
            asked = note(TRAIN, answered)
            counter.update()
        counter.total = counter.n
        spans, stats = list(executor.spans), loader.stats()
        actors = len(executor.team.ready) if executor.team else 0
    if first is None:
        raise ConfigError("This rank has no batch to profile.\nChoose another sharding.rank.")
    fetched = loader._fetched()
    everything = [*first[0], *spans, *own]
    if not stats["batches"]:
        spans, stats = first
    elif step_time:
        # A step that overruns has waited for the GIL or a core, which the loader was using.
        training = stats["seconds"] - stats["waiting_seconds"]
        overrun = training - stats["batches"] * (step_time + _USUAL_OVERSLEEP_SECONDS)
        stats["waiting_share"] += max(0.0, overrun) / stats["seconds"]
    stages = _stages(spans, stats)
    return Profile(stats, stages, everything, own[0].seconds, step_time, fetched, actors)


def _stages(spans: list[Span], stats: dict[str, Any]) -> list[StageTime]:
    """In the order in which they first run."""
    cpu: dict[str, float] = defaultdict(float)
    store: dict[str, float] = defaultdict(float)
    kept: dict[str, float] = defaultdict(float)
    for span in spans:
        cpu[span.stage] += span.cpu_seconds
        store[span.stage] += span.store_seconds
        kept[span.stage] += span.seconds
    batches = stats["batches"]
    stages = []
    for name, seconds in stats["stages"].items():
        # Only the latest spans are kept, so they give just the shares of each total.
        scale = seconds / batches / (kept[name] or 1)
        stages.append(StageTime(name, seconds / batches, cpu[name] * scale, store[name] * scale))
    if stats["mode"] == "inline":
        rest = max(0.0, stats["waiting_seconds"] / batches - sum(stage.seconds for stage in stages))
        stages.append(StageTime(HAND_OVER, rest, rest))
    return stages
