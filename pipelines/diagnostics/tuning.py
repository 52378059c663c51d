"""Tries ways to execute a pipeline, for a bounded time."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice, takewhile
from typing import NamedTuple

from pipelines.assembly.pipeline import Pipeline
from pipelines.core.protocols import Mode
from pipelines.core.steps import Step
from pipelines.core.work import Work
from pipelines.diagnostics.variations import steps_from, world_of
from pipelines.feeds.position import Position
from pipelines.workers.executor import Executor
from pipelines.workers.mode_choice import WorkerSettings, choose
from pipelines.workers.stats import Stats

# Rates that differ by less are a tie on most machines.
_NOISE = 0.05
_PREFETCH_TRIALS, _REMATCH_TURNS = 2, 4
_FEEDING_SHARE = 0.6
"""Of a trial's turn. The rest is for starting the workers and letting them finish."""


class Trial(NamedTuple):
    settings: WorkerSettings
    samples_per_second: float
    waiting_share: float


class Tuner:
    def __init__(self, pipeline: Pipeline, seconds: float, step_time: float, cores: int) -> None:
        self._pipeline, self._step_time, self._seconds = pipeline, step_time, seconds
        self._cores, self._steps = cores, self._endless_steps()
        self.trials: list[Trial] = []
        self.untried: list[WorkerSettings] = []

    def run(self) -> Iterator[Trial]:
        """The config's own settings come first, then the likeliest, in case time runs out."""
        self._probe()  # a first batch pays for imports
        self._deadline = time.perf_counter() + self._seconds
        self._batch_seconds, waits = self._probe()
        candidates = [
            self._pipeline.worker_settings,
            *_candidates(self._pipeline, self._cores, waits),
        ]
        self._turn = self._seconds / (len(candidates) + _PREFETCH_TRIALS + _REMATCH_TURNS)
        yield from self._try_each(candidates)
        best = max(self.trials, key=lambda trial: trial.samples_per_second).settings
        if workers := choose(best, self._pipeline.job.work).workers:
            yield from self._try_each([replace(best, prefetch=workers * n) for n in (1, 4)])

    def _probe(self) -> tuple[float, bool]:
        """The seconds that one batch takes, and whether it spends most of them asleep."""
        started, cpu = time.perf_counter(), time.process_time()
        self._pipeline.job(next(self._steps))
        seconds = time.perf_counter() - started
        return seconds, time.process_time() - cpu < seconds / 2

    def conclude(self) -> tuple[Trial, Trial]:
        """The best trial, and that of the config's own settings, which win a tie."""
        own, enough = self.trials[0], max(t.samples_per_second for t in self.trials) * (1 - _NOISE)
        tied = [trial for trial in self.trials if trial.samples_per_second >= enough]
        if own is tied[0]:
            return own, own
        best = min(tied, key=lambda trial: trial.settings.workers)
        if best.samples_per_second < 2 * own.samples_per_second:
            # The fastest of many short trials is often just the luckiest.
            self._turn *= _REMATCH_TURNS / 2
            best, own = self._try(best.settings), self._try(own.settings)
        return best if best.samples_per_second * (1 - _NOISE) > own.samples_per_second else own, own

    def _try_each(self, candidates: list[WorkerSettings]) -> Iterator[Trial]:
        for settings in candidates:
            if self.trials and time.perf_counter() + self._batch_seconds > self._deadline:
                self.untried.append(settings)
            else:
                self.trials.append(self._try(settings))
                yield self.trials[-1]

    def _try(self, settings: WorkerSettings) -> Trial:
        """Times whole runs, from the first step given out to the last batch back.

        A window within a run would credit many workers with what they had begun before it.
        """
        executor, stats = Executor(self._pipeline.job, settings), Stats()
        try:
            executor.start_actors()
            mode, workers, _ = executor.choice
            first_steps = islice(self._steps, workers if mode in ("process", "ray") else 0)
            for _ in executor.map(first_steps):
                pass  # lets each worker start
            stats.reset()
            end = time.perf_counter() + self._turn * _FEEDING_SHARE
            fed = takewhile(lambda _: time.perf_counter() < end, self._steps)
            for step, _ in executor.map(chain(islice(self._steps, 1), fed)):
                stats.answered()
                stats.count(step)
                if self._step_time:
                    time.sleep(self._step_time)
                stats.asked()
        finally:
            executor.close()
        figures = stats.figures()
        return Trial(settings, figures["samples_per_second"], figures["waiting_share"])

    def _endless_steps(self) -> Iterator[Step]:
        """Trials go on from each other, or later ones would find all in the page cache."""
        place = world_of(self._pipeline)._replace(rank=0)
        for epoch in count():
            yield from steps_from(self._pipeline, place, Position(epoch))


def _candidates(pipeline: Pipeline, cores: int, waits: bool) -> list[WorkerSettings]:
    """Code that has not said that it is safe on threads is never given more than one."""
    usual = replace(pipeline.worker_settings, prefetch="auto")
    counts = dict.fromkeys([32, 16, 64, 8, cores] if waits else [cores, 2 * cores, 4 * cores])
    modes: list[Mode] = ["process"] if pipeline.job.work is Work.UNKNOWN else ["thread", "process"]
    many = [replace(usual, mode=mode, workers=n) for n in counts for mode in modes]
    few = [replace(usual, mode="auto", workers=0), replace(usual, mode="thread", workers=1)]
    return list(dict.fromkeys([*many, *few] if waits else [*many[:2], *few, *many[2:]]))
