"""Tries ways to execute a pipeline, for a bounded time."""

import time
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, count, islice, takewhile
from typing import NamedTuple

from pipelines.assembly.pipeline import Pipeline
from pipelines.diagnostics.stepping import steps_from, world_of
from pipelines.execution.choice import Wishes
from pipelines.execution.executor import Executor
from pipelines.execution.stats import Stats
from pipelines.protocols import Step, Work
from pipelines.state import Position

# Rates that differ by less are a tie on most machines.
_NOISE = 0.05
_PREFETCH_TRIALS = 2
_FEEDING_SHARE = 0.6
"""Of a trial's turn. The rest is for starting the workers and letting them finish."""


class Trial(NamedTuple):
    wishes: Wishes
    samples_per_second: float
    waiting_share: float


class Tuner:
    def __init__(self, pipeline: Pipeline, seconds: float, step_time: float, cores: int) -> None:
        self._pipeline, self._step_time, self._seconds = pipeline, step_time, seconds
        self._candidates = _candidates(pipeline, cores)
        self.planned = len(self._candidates) + _PREFETCH_TRIALS + 1
        self.trials: list[Trial] = []
        self._steps = self._endless_steps()

    def run(self) -> Iterator[Trial]:
        """The config's own settings come first, after a turn that warms the machine up."""
        self._deadline = time.perf_counter() + self._seconds
        self._try(self._pipeline.wishes)
        yield from self._try_each([self._pipeline.wishes, *self._candidates])
        best = max(self.trials, key=lambda trial: trial.samples_per_second).wishes
        if isinstance(best.workers, int) and best.workers:
            yield from self._try_each([replace(best, prefetch=best.workers * n) for n in (1, 4)])

    def best(self) -> Trial:
        """Of those that tie with the fastest: the config's own, else the one that needs least."""
        enough = (1 - _NOISE) * max(trial.samples_per_second for trial in self.trials)
        tied = [trial for trial in self.trials if trial.samples_per_second >= enough]
        return tied[0] if tied[0] is self.trials[0] else min(tied, key=lambda t: t.wishes.workers)

    def _try_each(self, candidates: list[Wishes]) -> Iterator[Trial]:
        for wishes in candidates:
            if not self.trials or time.perf_counter() < self._deadline:
                self.trials.append(self._try(wishes))
                yield self.trials[-1]

    def _try(self, wishes: Wishes) -> Trial:
        """Times whole runs, from the first step given out to the last batch back.

        A window within a run would credit many workers with what they had begun before it.
        """
        executor, stats = Executor(self._pipeline.job, wishes), Stats()
        turn = self._seconds / (self.planned + 1)
        try:
            for _ in executor.map(islice(self._steps, max(1, executor.choice.workers))):
                pass  # lets each worker start
            stats.reset()
            end = time.perf_counter() + turn * _FEEDING_SHARE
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
        return Trial(wishes, figures["samples_per_second"], figures["waiting_share"])

    def _endless_steps(self) -> Iterator[Step]:
        """Trials go on from each other, or later ones would find all in the page cache."""
        place = world_of(self._pipeline)._replace(rank=0)
        for epoch in count():
            yield from steps_from(self._pipeline, place, Position(epoch))


def _candidates(pipeline: Pipeline, cores: int) -> list[Wishes]:
    """Code that has not said that it is safe on threads is never given more than one."""
    usual = replace(pipeline.wishes, prefetch="auto")
    counts = sorted({cores, max(8, 2 * cores), max(16, 2 * cores)})
    threads = [1] if pipeline.job.work is Work.UNKNOWN else sorted({1, *counts})
    tried = [replace(usual, mode="thread", workers=n) for n in threads]
    tried += [replace(usual, mode="process", workers=n) for n in counts]
    tried.append(replace(usual, mode="auto", workers=0))
    # The dearest trials come last, in case time runs out.
    return sorted(tried, key=lambda wishes: wishes.workers)
