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

from pipelines.batch.job import Job
from pipelines.batch.prefetching import Prefetcher, with_needs
from pipelines.core.errors import DataError
from pipelines.core.progress import bar_if_slow
from pipelines.core.steps import Batches, Need, Step
from pipelines.storage.remote.bookings import bytes_to_fetch_ahead
from pipelines.workers.cluster.actor_handle import ActorHandle, Call
from pipelines.workers.cluster.actor_main import ActorAnswer
from pipelines.workers.cluster.block_owners import BlockOwners
from pipelines.workers.cluster.dealing import Dealer
from pipelines.workers.cluster.pickling import Pickled, pickled
from pipelines.workers.cluster.team import ActorTeam
from pipelines.workers.process_main import Failure

_SECONDS_BETWEEN_LOOKS = 0.02
_SECONDS_FOR_THE_REST_TO_START = 10.0
_MOST_DEATHS = 3


@dataclass(eq=False)
class _PartRead:
    call: Call
    reference: Any
    is_done: bool = False


@dataclass(eq=False)
class _StepTask:
    step: Step
    reads: list[_PartRead] | None = None
    makes: list[Call] = field(default_factory=list)
    answer: Pickled | None = None
    node: str | None = None
    deaths: int = 0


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
        self._tickets, self._ended = count(), dict[ActorHandle, list[int]]()
        self._has_started = False
        self._keeping = ExitStack()
        self._keeping.enter_context(team.kept())

    def submit(self, step: Step) -> None:
        self._tasks.append(_StepTask(step))

    def wait(self, timeout: float | None) -> bool:
        if not (self._has_started and self._team.is_connected):
            self.start()
        since, seconds = time.monotonic(), 0.0
        while True:
            self._team.attend(seconds)
            if ready := self._team.ready:
                self._give_out(ready)
            else:
                since = time.monotonic()
            if self._tasks[0].answer:
                return True
            if timeout and time.monotonic() - since > timeout:
                return False
            seconds = _SECONDS_BETWEEN_LOOKS

    def start(self, whole_team: bool = False) -> None:
        """Owners of blocks start together, or the first would fetch those of all."""
        team, first_ready, running = self._team, math.inf, 0
        team.load((self._job, self._prefetcher and self._prefetcher.original))
        with bar_if_slow("Starting Ray actors", unit="actors", shown=team.shows_progress) as count:
            while not running or (team.is_starting and (whole_team or self._owners)):
                team.attend(_SECONDS_BETWEEN_LOOKS)
                count(len(team.ready) - running)
                if running := len(team.ready):
                    first_ready = min(first_ready, time.monotonic())
                    if time.monotonic() - first_ready > _SECONDS_FOR_THE_REST_TO_START:
                        break
        self._has_started = True

    def take(self) -> Any:
        task = self._tasks.popleft()
        assert task.answer
        answer, task.answer = task.answer.value(), _TAKEN
        if isinstance(answer, Failure):
            answer.reraise(f"a Ray actor on {task.node}")
        return answer

    def discard(self) -> None:
        self._tasks.clear()

    def close(self, patient: bool = True) -> None:
        self._tasks.clear()
        self._keeping.close()

    def _give_out(self, ready: list[ActorHandle]) -> None:
        if self._owners:
            self._owners.update(ready, self._team.size)
        window = len(self._tasks)
        depth = max(2, math.ceil((window - 1) / self._team.size))
        dealer, is_full = Dealer(ready, window, depth, time.monotonic()), False
        for task in self._tasks:
            if task.answer:
                continue
            if any(call.is_lost for call in task.makes):
                task.makes = [call for call in task.makes if not call.is_lost]
                task.reads = task.reads if task.makes else None
            if self._owners and not task.makes and not self._is_read(task, self._owners):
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
        reads = task.reads
        if reads and all(not r.call.is_lost and owners.owns_any(r.call.actor) for r in reads):
            return all(read.is_done for read in reads)
        shares = owners.shares_of(task.step.indices)
        task.reads = [self._read(task, owner, task.step.part(at)) for owner, at in shares]
        return not shares

    def _read(self, task: _StepTask, owner: ActorHandle, part: Step) -> _PartRead:
        def answered(fetched: dict[str, Any]) -> None:
            read.is_done, owner.fetched = True, fetched

        status, reference = owner.remote.read.remote(pickled(part))
        call = Call(owner, owner.reads, answered, partial(self._died, task))
        read = _PartRead(owner.expect(status, call), reference)
        return read

    def _send(self, task: _StepTask, actor: ActorHandle) -> None:
        ticket = next(self._tickets)
        if self._prefetcher and not self._owners:  # it fetches these while it makes another batch
            ended, self._ended[actor] = self._ended.get(actor, []), []
            actor.remote.fetch_ahead.remote({ticket: task.step.indices}, ended)

        def answered(answer: ActorAnswer) -> None:
            actor.fetched = answer.fetched
            if actor in self._ended:
                self._ended[actor].append(ticket)
            if task.answer is None:
                task.answer, task.node, task.reads = answer.batch, actor.node, None

        parts = [read.reference for read in task.reads or ()]
        call = Call(actor, actor.batches, answered, partial(self._died, task))
        task.makes.append(actor.expect(actor.remote.make.remote(pickled(task.step), *parts), call))

    def _died(self, task: _StepTask) -> None:
        """It fails only in its turn, so the batches before it are delivered."""
        task.deaths += 1
        if task.deaths >= _MOST_DEATHS and task.answer is None:
            error = DataError(
                f"{task.deaths} Ray actors have died on {self._job.name_batch(task.step)}.\n"
                "Check these samples with loader.workers=0, and that the nodes' memory suffices."
            )
            task.answer, task.node = pickled(Failure(error, "Its process ended.")), "some nodes"


_TAKEN = Pickled(b"", [])
"""In place of an answer, so that a second one is dropped and the batch is not kept alive."""
