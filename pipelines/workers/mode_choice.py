"""Chooses how to execute a job: first from what its components declare, then from its pace.

A batch is a pure function of its step, so the choice may change in the middle of a pass.
"""

import multiprocessing
from dataclasses import dataclass
from typing import TYPE_CHECKING, Literal, NamedTuple

from pipelines.core.protocols import Mode
from pipelines.core.work import Work
from pipelines.system.cores import usable_cores
from pipelines.system.forking import start_method
from pipelines.workers.pace import Pace

if TYPE_CHECKING:
    from pipelines.workers.cluster.team import ActorTeam

_WORKERS_FOR_WAITING = 8
_MOST_AUTO_WORKERS = 16
_WORTH_A_THREAD_SECONDS = 0.0003
_WORTH_MANY_THREADS_SECONDS = 0.001


class Choice(NamedTuple):
    mode: Literal["inline", "thread", "process", "ray"]
    workers: int
    reason: str


@dataclass(frozen=True)
class WorkerSettings:
    """The loader's settings that concern execution."""

    mode: Mode
    workers: int | Literal["auto"]
    prefetch: int | Literal["auto"]
    timeout: float | None
    team: "ActorTeam | None" = None
    """Under `mode` ray. It has no actors until a job runs."""

    @property
    def adaptive(self) -> bool:
        return self.mode == "auto" and self.workers != 0

    def most_workers(self, waiting: bool) -> int:
        if self.workers != "auto":
            return self.workers
        cores = min(usable_cores(), _MOST_AUTO_WORKERS)
        return max(cores, _WORKERS_FOR_WAITING) if waiting else cores


def choose(settings: WorkerSettings, work: Work, draws_globally: bool = False) -> Choice:
    choice = _as_declared(settings, work)
    if choice.mode != "thread" or not draws_globally:
        return choice
    reason = "some code draws from the global generators, which threads would share"
    if multiprocessing.current_process().daemon:
        return Choice("inline", 0, reason)
    return Choice("process", choice.workers, reason)


def _as_declared(settings: WorkerSettings, work: Work) -> Choice:
    most = settings.most_workers(waiting=work is Work.WAITING)
    if settings.timeout and (most == 0 or (settings.adaptive and work is Work.LIGHT)):
        return Choice("thread", max(1, most), "only a worker can be given a timeout")
    if most == 0:
        return Choice("inline", 0, "loader.workers is 0")
    if settings.mode != "auto":
        return Choice(settings.mode, most, f"loader.mode is {settings.mode}")
    if work is Work.LIGHT:
        return Choice("inline", 0, "a batch takes less time to make than to hand over")
    if work is Work.NATIVE:
        return Choice("thread", min(most, usable_cores()), "the work releases the GIL")
    if work is Work.WAITING:
        return Choice("thread", most, "the source waits on I/O")
    if multiprocessing.current_process().daemon:
        return Choice("thread", 1, "this process is a daemon and may not start others")
    return Choice("process", most, "custom code may hold the GIL")


def reconsider(choice: Choice, settings: WorkerSettings, work: Work, pace: Pace) -> Choice:
    """A better choice in the light of `pace`, or else the same."""
    total = pace.loading + pace.training
    if choice.mode == "inline":
        stalled = pace.loading - pace.loading_cpu
        if stalled > max(_WORTH_MANY_THREADS_SECONDS, pace.loading_cpu):
            return Choice("thread", settings.most_workers(waiting=True), "reads wait on storage")
        if min(pace.loading, pace.training) > max(_WORTH_A_THREAD_SECONDS, 0.1 * total):
            return Choice("thread", 1, "loading can hide behind the training step")
    elif choice.mode == "thread" and work is Work.NATIVE and pace.loading > 0.1 * total:
        most = settings.most_workers(waiting=True)
        if pace.training_cpu > 0.15 * total and may_fork():
            return Choice("process", choice.workers, "the training loop keeps the GIL from threads")
        if choice.workers < most and pace.process_cpu < 0.5 * choice.workers * total:
            return Choice("thread", most, "reads wait on storage")
    return choice


def may_fork() -> bool:
    """Spawning would need a main guard that the script has had no reason to have."""
    return start_method() == "fork" and not multiprocessing.current_process().daemon
