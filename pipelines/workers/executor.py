"""An ordered map of a job over steps, with workers that last from one pass to the next."""

import os
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from typing import TYPE_CHECKING, Any, Protocol, cast

from pipelines.batch.job import Job
from pipelines.batch.prefetching import Prefetcher
from pipelines.core import buffers, global_generators
from pipelines.core.errors import DataError
from pipelines.core.global_generators import Snapshot
from pipelines.core.progress import notice
from pipelines.core.steps import Batches, Step
from pipelines.core.work import Work
from pipelines.system.interrupts import redeliver_lost_interrupts
from pipelines.workers.block_hints import BlockHints
from pipelines.workers.inline import InlinePool
from pipelines.workers.mode_choice import Choice, WorkerSettings, choose, reconsider
from pipelines.workers.pace import Pace, Stopwatch
from pipelines.workers.process_trial import ProcessTrial
from pipelines.workers.processes import ProcessPool
from pipelines.workers.threads import ThreadPool

if TYPE_CHECKING:
    from pipelines.workers.cluster.pool import ActorPool, ActorPrefetcher


class Pool(Protocol):
    """Answers come in the order in which their steps were submitted."""

    def submit(self, step: Step) -> None: ...

    def wait(self, timeout: float | None) -> bool:
        """Whether the next answer came in time."""

    def take(self) -> Any:
        """The answer that `wait` saw come. Raises what the job raised."""

    def discard(self) -> None:
        """Forgets all submitted steps."""

    def close(self, patient: bool = True) -> None: ...


_POOLS: dict[str, Callable[[Job, int, float | None], Pool]] = {
    "inline": InlinePool,
    "thread": ThreadPool,
    "process": ProcessPool,
}


class Executor:
    def __init__(
        self, job: Job, settings: WorkerSettings, prefetcher: Prefetcher | None = None
    ) -> None:
        self.job, self.settings, self._given_prefetcher = job, settings, prefetcher
        self.team = settings.team if self._first_choice().mode == "ray" else None
        self.prefetcher: Prefetcher | ActorPrefetcher | None = prefetcher
        """What the caller is to `run` its passes with, if the job reads remote files."""
        if self.team and prefetcher:
            from pipelines.workers.cluster import pool  # Ray is an extra

            self.prefetcher = pool.ActorPrefetcher(prefetcher)
        self._pool: Pool | None = None
        self._owner = os.getpid()
        self._choice: Choice | None = None
        self._proposal: Choice | None = None
        self._process_trial = ProcessTrial()
        self.block_hints: BlockHints | None = None
        """Of the latest pass. Their thread ends with the workers."""
        global_generators.claim()

    def __reduce__(self) -> tuple[Any, ...]:
        return Executor, (self.job, self.settings, self._given_prefetcher)

    @property
    def choice(self) -> Choice:
        choice = self._choice or self._first_choice()
        return choice._replace(workers=self.team.size or choice.workers) if self.team else choice

    def _first_choice(self) -> Choice:
        return choose(self.settings, self.job.work, self.job.draws_globally)

    def map(self, steps: Iterator[Step]) -> Batches:
        """Each step with its batch. The caller must not go on with an earlier map after this."""
        if self._owner != os.getpid():  # forked: the workers belong to the parent
            self._pool, self._choice, self._owner = None, None, os.getpid()
        redeliver_lost_interrupts()
        first = self._first_choice()
        # Threads taken on for a cold first epoch would only slow down a warm second one.
        self._switch_to(first if first.mode in ("inline", self.choice.mode) else self.choice)
        pending: deque[Step] = deque()
        if self.choice.mode == "thread" and self.job.work is Work.UNKNOWN:
            self._leave_threads_if_it_draws(steps, pending)
        stopwatch = None
        while self._await(steps, pending):
            assert self._pool is not None
            step, batch = pending.popleft(), self._pool.take()
            pace = stopwatch.answered() if stopwatch else None
            if pace and (better := self._confirmed(pace)):
                self._switch_to(better, pending)
                stopwatch = None
            elif stopwatch is None and self.settings.adaptive:
                stopwatch = Stopwatch()  # only now, since a first batch includes start-up
            yield step, batch
            if stopwatch:
                stopwatch.asked()

    def start_actors(self) -> None:
        """For a timing. A pass begins as soon as the first is ready."""
        if self.team:
            self._switch_to(self._first_choice())
            cast("ActorPool", self._pool).start(whole_team=True)

    def map_fetching_ahead(self, steps: Iterator[Step]) -> Batches:
        return self.prefetcher.run(self.map, steps) if self.prefetcher else self.map(steps)

    def _leave_threads_if_it_draws(self, steps: Iterator[Step], pending: deque[Step]) -> None:
        """The training loop waits for the first batch, so any draw until then is a worker's."""
        before = Snapshot()
        if self._await(steps, pending) and before.is_outdated():
            self.close()
            if global_generators.may_touch():  # else the draw may be the loop's after all
                before.restore()
            self.job.draws_globally = True
            self._switch_to(self._first_choice(), pending)
            notice(f"Not using threads: {self.choice.reason}.")

    def _await(self, steps: Iterator[Step], pending: deque[Step]) -> bool:
        """Keeps the pool fed, and waits until its next answer can be taken, if there is one."""
        pool, (_, workers, _), settings = self._pool, self.choice, self.settings
        assert pool is not None
        ahead = 2 * max(1, workers) if settings.prefetch == "auto" else settings.prefetch
        try:
            for step in islice(steps, max(0, 1 + ahead - len(pending))):
                pending.append(step)
                pool.submit(step)
            if pending and not pool.wait(settings.timeout or None):
                raise self._timed_out(pending[0], settings.timeout)
        except BaseException:  # a message may be half sent or read, or a worker stuck
            pool.close(patient=False)
            self.close()
            raise
        return bool(pending)

    def _confirmed(self, pace: Pace) -> Choice | None:
        """A better choice, once two windows in a row have spoken for it."""
        proposal = reconsider(self.choice, self.settings, self.job.work, pace)
        if proposal == self.choice:
            proposal = self._process_trial.reconsider(self.choice, self.job.work, pace)
        is_confirmed = proposal == self._proposal and proposal != self.choice
        self._proposal = proposal
        return proposal if is_confirmed else None

    def _switch_to(self, choice: Choice, pending: Iterable[Step] = ()) -> None:
        if choice != self._choice:
            self.close()
        self._choice = choice
        if self._pool is None:
            self._pool = self._new_pool(choice)
            self._stop = weakref.finalize(self, close_own, [self._pool], os.getpid())
        self._pool.discard()
        for step in pending:
            self._pool.submit(step)

    def _new_pool(self, choice: Choice) -> Pool:
        if self.team:
            from pipelines.workers.cluster import pool

            assert not isinstance(self.prefetcher, Prefetcher)
            return pool.ActorPool(self.job, self.team, self.prefetcher)
        return _POOLS[choice.mode](self.job, choice.workers, self.settings.timeout)

    def _timed_out(self, step: Step, timeout: float | None) -> DataError:
        return DataError(
            f"Waited {timeout:g} seconds for {self.job.name_batch(step)}.\n"
            "Check the storage that they are on, or raise loader.timeout."
        )

    def close(self) -> None:
        if self.block_hints:
            self.block_hints.stop()
        if self._pool:
            self._pool = None
            self._stop()
        buffers.release()


def close_own(pools: Iterable[Pool], owner: int) -> None:
    """A forked child must leave its parent's workers alone."""
    if owner == os.getpid():
        for pool in pools:
            pool.close()
