"""A pool of actors. A step whose actor dies or is late is given to another."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Any

from ray.exceptions import ObjectLostError, RayTaskError

from pipelines.batch.collate import Collator
from pipelines.batch.job import Job
from pipelines.batch.needs import with_needs
from pipelines.batch.prefetching import Prefetcher
from pipelines.core.progress import bar_if_slow
from pipelines.core.steps import Batches, Need, Step
from pipelines.storage.remote.bookings import bytes_to_fetch_ahead
from pipelines.workers.cluster.actor_handle import ActorHandle, Call
from pipelines.workers.cluster.actor_main import ActorAnswer
from pipelines.workers.cluster.block_owners import BlockOwners
from pipelines.workers.cluster.dealing import Dealer
from pipelines.workers.cluster.failures import keeps_failing, require_absent_here
from pipelines.workers.cluster.local_batch import LocalBatch
from pipelines.workers.cluster.pickling import pickled
from pipelines.workers.cluster.team import ActorTeam
from pipelines.workers.mode_choice import may_fork
from pipelines.workers.process_main import Failure

_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_FOR_THE_REST_TO_START = 10.0
_MOST_DEATHS, _MOST_LOSSES = 3, 10


@dataclass(eq=False)
class _PartRead:
    call: Call
    reference: Any


@dataclass(eq=False)
class _StepTask:
    step: Step
    reads: list[_PartRead] = field(default_factory=list)
    makes: list[Call] = field(default_factory=list)
    is_done: bool = False
    answer: ActorAnswer | None = None
    node: str | None = None
    failures: int = 0


class ActorPrefetcher:
    """Stands in for a `Prefetcher`, since it is the actors that are to fetch."""

    def __init__(self, original: Prefetcher) -> None:
        self.original, blocks = original, original.blocks
        self.owners = blocks and BlockOwners(blocks, bytes_to_fetch_ahead(original.store))

    def run(
        self,
        execute: Callable[[Iterator[Step]], Batches],
        steps: Iterator[Step],
        blocks: Iterator[Need] | None = None,
        is_only_machine: bool = True,
    ) -> Batches:
        if not self.owners:
            return execute(steps)
        if blocks is None:
            steps, blocks = with_needs(steps)
        return self.owners.run(execute, steps, blocks)


class ActorPool:
    def __init__(self, job: Job, team: ActorTeam, prefetcher: ActorPrefetcher | None) -> None:
        self._job, self._team, self._prefetcher = job, team, prefetcher
        self._owners = prefetcher.owners if prefetcher else None
        self._tasks: deque[_StepTask] = deque()
        self._tickets = count()
        self._local_batch: LocalBatch | None = None
        self._has_started = False
        self._keeping = ExitStack()
        self._keeping.enter_context(team.kept())

    def submit(self, step: Step) -> None:
        self._tasks.append(_StepTask(step))

    def wait(self, timeout: float | None) -> bool:
        if not (self._has_started and self._team.is_connected):
            self.start()
        waited = seconds = 0.0
        while True:
            before = time.monotonic()
            self._team.attend(seconds)
            if ready := self._team.ready:
                self._give_out(ready)
                waited += time.monotonic() - before
            if self._tasks[0].is_done:
                return True
            if timeout and waited > timeout:
                return False
            seconds = _SECONDS_BETWEEN_LOOKS

    def start(self, whole_team: bool = False) -> None:
        """Owners of blocks start together, or the first would fetch those of all."""
        team, first_ready, running = self._team, math.inf, 0
        team.load((self._job, self._prefetcher and self._prefetcher.original))
        if self._tasks and not self._has_started and self._is_worth_comparing():
            self._local_batch = LocalBatch(self._job, self._tasks[0].step)
        with bar_if_slow("Starting Ray actors", unit="actors", shown=team.shows_progress) as add:
            while not running or (team.is_starting and (whole_team or self._owners)):
                team.attend(_SECONDS_BETWEEN_LOOKS)
                add(len(team.ready) - running)
                if running := len(team.ready):
                    first_ready = min(first_ready, time.monotonic())
                    if time.monotonic() - first_ready > _SECONDS_FOR_THE_REST_TO_START:
                        break
        self._has_started = True

    def take(self) -> Any:
        task = self._tasks.popleft()
        answer, task.answer = task.answer, None  # a late second maker may keep the task alive
        assert answer
        require_absent_here(answer.missing_files, task.node)
        if isinstance(batch := answer.batch.value(), Failure):
            batch.reraise(f"a Ray actor on {task.node}")
        if self._local_batch and self._local_batch.step is task.step:
            self._local_batch.tell_if_unlike(batch, task.node)
        self._end_comparison()
        return batch

    def discard(self) -> None:
        self._tasks.clear()

    def close(self, patient: bool = True) -> None:
        self._tasks.clear()
        self._end_comparison()
        self._keeping.close()

    def _is_worth_comparing(self) -> bool:
        is_asked = self._team.blueprint.has_users_code and self._team.room.options.compare
        return is_asked and isinstance(self._job.collate, Collator) and may_fork()

    def _end_comparison(self) -> None:
        if self._local_batch:
            self._local_batch.close()
        self._local_batch = None

    def _give_out(self, ready: list[ActorHandle]) -> None:
        if self._owners:
            self._owners.update(ready, self._team.size)
        window = len(self._tasks)
        depth = max(2, math.ceil((window - 1) / self._team.size))
        dealer, is_full = Dealer(ready, window, depth, time.monotonic()), False
        for task in self._tasks:
            if task.is_done:
                continue
            if any(call.is_lost for call in task.makes):
                task.makes = [call for call in task.makes if not call.is_lost]
                task.reads = []
            # Also for a second maker, since the parts may have been on a node that has gone.
            if self._owners and not self._is_read(task, self._owners):
                continue
            if task.makes:
                actor = dealer.second_actor([call.actor for call in task.makes])
            elif not is_full:
                is_full = (actor := dealer.next_actor()) is None
            else:
                continue
            if actor:
                self._send(task, actor)

    def _is_read(self, task: _StepTask, owners: BlockOwners) -> bool:
        """Has the owners of its samples read them, and anew if one of those drops out."""
        calls = [read.call for read in task.reads]
        if calls and all(not call.is_lost and owners.owns_any(call.actor) for call in calls):
            return all(call.is_answered for call in calls)
        shares = owners.shares_of(task.step.indices)
        task.reads = [self._read(task, owner, task.step.part(at)) for owner, at in shares]
        return not shares

    def _read(self, task: _StepTask, owner: ActorHandle, part: Step) -> _PartRead:
        fetched, reference = owner.remote.read.remote(pickled(part))
        answered = partial(setattr, owner, "fetched")
        call = Call(owner, owner.reads, answered, partial(self._failed, task))
        return _PartRead(owner.expect(fetched, call), reference)

    def _send(self, task: _StepTask, actor: ActorHandle) -> None:
        call = Call(
            actor, actor.batches, partial(_answered, task, actor), partial(self._failed, task)
        )
        if self._prefetcher and not self._owners:  # it fetches these while it makes another batch
            over = [each for each in actor.tickets if each not in actor.batches.calls]
            ended = [actor.tickets.pop(each) for each in over]
            ticket = actor.tickets[call] = next(self._tickets)
            actor.remote.fetch_ahead.remote({ticket: task.step.indices}, ended)
        parts = [read.reference for read in task.reads]
        task.makes.append(actor.expect(actor.remote.make.remote(pickled(task.step), *parts), call))

    def _failed(self, task: _StepTask, error: BaseException) -> None:
        """It fails only in its turn, so the batches before it are delivered."""
        task.failures += 1
        is_death = not isinstance(error, RayTaskError | ObjectLostError)
        if task.failures >= (_MOST_DEATHS if is_death else _MOST_LOSSES) and not task.is_done:
            refusal = keeps_failing(error, is_death, task.failures, self._job.name_batch(task.step))
            task.answer = ActorAnswer(pickled(Failure(refusal, str(error))), {}, [])
            task.is_done, task.node = True, "several nodes"


def _answered(task: _StepTask, actor: ActorHandle, answer: ActorAnswer) -> None:
    actor.fetched = answer.fetched
    if not task.is_done:
        task.answer, task.is_done, task.node, task.reads = answer, True, actor.node, []
