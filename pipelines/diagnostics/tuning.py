"""Tries ways to execute a pipeline, for a bounded time."""

import time
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from pipelines.assembly.pipeline import Pipeline
from pipelines.diagnostics.profiling import epochs_of
from pipelines.diagnostics.stepping import without_epoch_bar
from pipelines.execution.choice import Wishes
from pipelines.loader import Loader
from pipelines.protocols import Work

# Rates that differ by less are a tie on most machines.
_NOISE = 0.05
_PREFETCH_TRIALS = 2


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
        """A third of its turn lets the workers start and uses up what they made meanwhile."""
        turn, started = self._seconds / (self.planned + 1), time.perf_counter()
        with Loader(replace(without_epoch_bar(self._pipeline), wishes=wishes)) as loader:
            # Other samples for each trial, or later ones would find theirs in the page cache.
            loader.set_epoch(1000 * len(self.trials))
            measuring = False
            for _ in epochs_of(loader, self._pipeline):
                elapsed = time.perf_counter() - started
                if measuring and elapsed > turn:
                    break
                if not measuring and elapsed > turn / 3:
                    measuring, started = True, time.perf_counter() - turn / 3
                    loader.stats(reset=True)
                if self._step_time:
                    time.sleep(self._step_time)
            stats = loader.stats()
        return Trial(wishes, stats["samples_per_second"], stats["waiting_share"])


def _candidates(pipeline: Pipeline, cores: int) -> list[Wishes]:
    """Code that has not said that it is safe on threads is never given more than one."""
    usual = replace(pipeline.wishes, prefetch="auto")
    counts = sorted({cores, max(8, 2 * cores), max(16, 2 * cores)})
    threads = [1] if pipeline.job.work is Work.UNKNOWN else sorted({1, *counts})
    tried = [replace(usual, mode="thread", workers=count) for count in threads]
    tried += [replace(usual, mode="process", workers=count) for count in counts]
    tried.sort(key=lambda wishes: wishes.workers != cores)  # the likeliest, in case time runs out
    return [*tried, replace(usual, mode="auto", workers=0)]
