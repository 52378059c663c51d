"""The actors of a loader: starts them, gives them the job, and replaces those that die."""

import os
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Protocol

import ray
from ray.exceptions import (
    ActorDiedError,
    ObjectLostError,
    OutOfMemoryError,
    RayActorError,
    RayTaskError,
)

from pipelines.core.errors import counted
from pipelines.core.progress import notice
from pipelines.workers.cluster.actor_handle import ActorHandle, Call, CallResult
from pipelines.workers.cluster.actor_main import Rebuild
from pipelines.workers.cluster.connection import connect, connection
from pipelines.workers.cluster.failures import cannot_start, died_while_starting
from pipelines.workers.cluster.options import blaming_options
from pipelines.workers.cluster.pickling import SharedParts
from pipelines.workers.cluster.room import ClusterRoom
from pipelines.workers.cluster.software import require_same_software
from pipelines.workers.cluster.waiting import WaitForRoom
from pipelines.workers.process_main import Failure

_SECONDS_BETWEEN_LOOKS = 3.0
_MOST_DEATHS_AT_START = 3
_INDEX_CHUNK_BYTES = 64 << 20
_TEAMS: "weakref.WeakSet[ActorTeam]" = weakref.WeakSet()


class Rebuildable(Protocol):
    index_files: dict[str, Path]
    has_users_code: bool

    @property
    def shared(self) -> SharedParts: ...

    def recipe(self) -> Rebuild: ...


class ActorTeam:
    """Its actors run while it is `kept`, so one start serves all the passes before training."""

    def __init__(self, blueprint: Rebuildable, room: ClusterRoom, shows_progress: bool) -> None:
        self.blueprint, self.room, self.shows_progress = blueprint, room, shows_progress
        self._waiting = WaitForRoom(room)
        self._keepers = 0
        self._told_of: set[str] = set()
        self._fetched = Counter[str]()
        """By the actors that have ended."""
        self._forget_actors()
        _TEAMS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return ActorTeam, (self.blueprint, self.room, self.shows_progress)

    def _forget_actors(self) -> None:
        self._actors: dict[int, ActorHandle] = {}
        self._results: SimpleQueue[CallResult] = SimpleQueue()
        self._connection: tuple[int, str | None] | None = None
        self._job: Any = None
        self._recipe: Any = None
        self._indexes: dict[str, list[Any]] = {}
        self._deaths_at_start, self._next_look = 0, 0.0

    @contextmanager
    def kept(self) -> Iterator[None]:
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            if not self._keepers:
                self._dismiss()

    def _dismiss(self) -> None:
        for actor in list(self._actors.values()):
            self._remove(actor)
        self._forget_actors()
        self.room.size = 0  # a launcher may have made this process one of several ranks by then

    @property
    def size(self) -> int:
        return self.room.size

    @property
    def ready(self) -> list[ActorHandle]:
        return [each for each in self._actors.values() if each.job is self._job and self._job]

    @property
    def is_starting(self) -> bool:
        """Whether more actors are about to be ready."""
        return len(self.ready) < min(self.size, self.room.capacity)

    @property
    def is_connected(self) -> bool:
        return self._connection == (os.getpid(), connection())

    def describe(self) -> str:
        nodes = {each.node_id for each in self.ready}
        where = f" on {counted(len(nodes), 'node')}" if nodes else ""
        return f"{len(self.ready)} running{where}"

    def with_fetched(self, own: dict[str, Any]) -> dict[str, Any]:
        """This process's figures of stores, and those of all its actors so far."""
        total = Counter(own)
        for figures in (self._fetched, *(each.fetched for each in self._actors.values())):
            total.update(figures)
        return dict(total)

    def load(self, job: Any) -> None:
        """Gives every actor the job, in place of any earlier one."""
        if not self.is_connected:
            connect()
            self._dismiss()
            self._prepare()
        self._job = ray.put(self.blueprint.shared.pickled(job))
        for actor in self._actors.values():
            if actor.node:
                self._send_job(actor)

    def _prepare(self) -> None:
        self._recipe = ray.put(self.blueprint.recipe())
        self._indexes = dict(self._lent_indexes())
        self._actor_class = self.room.options.actor_class()
        self._connection = os.getpid(), connection()

    def _lent_indexes(self) -> Iterator[tuple[str, list[Any]]]:
        for name, path in self.blueprint.index_files.items():
            with suppress(OSError), open(path, "rb") as file:  # or the actors build it
                yield name, list(map(ray.put, iter(partial(file.read, _INDEX_CHUNK_BYTES), b"")))

    def attend(self, seconds: float) -> None:
        """Handles the answers that have come, or the first that comes within so long."""
        with suppress(Empty):
            result = self._results.get(timeout=seconds)
            while True:
                self._handle(result)
                result = self._results.get_nowait()
        others = [team for team in _TEAMS if team is not self]
        for team in others:
            team.room.is_alone = False
        if time.monotonic() >= self._next_look:
            self._look_for_room([team for team in others if team.is_connected])
        if len(self._actors) < self.size:
            for seat in sorted(set(range(self.size)) - self._actors.keys()):
                self._start(seat)

    def _look_for_room(self, others: list["ActorTeam"]) -> None:
        # However long the loader has rested, that was no wait for room.
        waited = _SECONDS_BETWEEN_LOOKS if self._next_look else 0.0
        self._next_look = time.monotonic() + _SECONDS_BETWEEN_LOOKS
        rivals = {team.room: team._placed for team in others if self.room.competes_with(team.room)}
        had_turn = bool(self.size)
        self.room.look(waited, self._placed, rivals)
        if self.size and not had_turn:  # only now does it ask for an actor
            self._waiting.restart()
        else:
            self._waiting.go_on(waited, self._placed, rivals)
        for team in (self, *others):
            team._shed_surplus()

    def _shed_surplus(self) -> None:
        """Those that have found no room go first, and the others keep their seats if they can."""
        actors = sorted(self._actors.values(), key=lambda each: (each.node is None, each.seat))
        for actor in actors[self.size :]:
            self._remove(actor)
            self._next_look = 0.0
        for seat in [each for each in self._actors if each >= self.size]:
            actor = self._actors.pop(seat)
            actor.seat = min(set(range(self.size)) - self._actors.keys())
            self._actors[actor.seat] = actor

    @property
    def _placed(self) -> int:
        return sum(each.node is not None for each in self._actors.values())

    def _start(self, seat: int) -> None:
        with blaming_options():
            actor = ActorHandle(seat, self._actor_class.remote(seat + 1), self._results)
        self._actors[seat] = actor
        introduced = partial(self._introduced, actor)
        actor.expect(actor.remote.introduce.remote(), Call(actor, actor.setup, introduced))

    def _introduced(self, actor: ActorHandle, answer: tuple[str, str, dict[str, str]]) -> None:
        actor.node, actor.node_id, software = answer
        require_same_software(software, actor.node, self._told_of)
        built = actor.remote.build.remote(self._recipe, self._indexes)
        actor.expect(built, Call(actor, actor.setup, partial(self._built, actor, None)))
        self._send_job(actor)

    def _send_job(self, actor: ActorHandle) -> None:
        loaded = partial(self._built, actor, self._job)
        actor.expect(actor.remote.load.remote(self._job), Call(actor, actor.setup, loaded))
        actor.tickets.clear()
        actor.batches.forget_pace()
        actor.reads.forget_pace()

    def _built(self, actor: ActorHandle, job: object, failure: Failure | None) -> None:
        if failure:
            failure.reraise("a Ray actor")
        if job:
            actor.job, self._deaths_at_start = job, 0

    def _handle(self, result: CallResult) -> None:
        call, actor, error = result.call, result.call.actor, result.error
        if actor.is_dead:
            return
        if error is None:
            call.queue.finish(result)
            call.answer(result.value)
        elif call.queue is actor.setup and _is_lasting(error):
            raise cannot_start(error) from error
        elif isinstance(error, RayTaskError | ObjectLostError):
            # Its answer, or a part that it was given, was on a node that has gone.
            call.queue.finish(result)
            call.lose(error)
        else:
            self._replace(actor, error)

    def _replace(self, actor: ActorHandle, error: BaseException) -> None:
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        is_crash = isinstance(error, ActorDiedError | OutOfMemoryError)
        is_crash &= actor.node_id is None or actor.node_id in alive
        if is_crash:
            for queue in (actor.batches, actor.reads):
                if queue.calls:
                    queue.calls[0].lose(error)
        self._remove(actor)
        if is_crash and actor.job is None:
            self._deaths_at_start += 1
            if self._deaths_at_start >= _MOST_DEATHS_AT_START * self.size:
                raise died_while_starting(error) from error
        if actor.node:
            how = "has died" if is_crash else "is out of reach"
            how = "has run out of memory" if isinstance(error, OutOfMemoryError) else how
            notice(
                f"A Ray actor on {actor.node} {how}. Others redo its batches, and a new one starts "
                "when there is room.",
                any_rank=True,
            )

    def _remove(self, actor: ActorHandle) -> None:
        self._fetched.update(actor.fetched)
        self._actors.pop(actor.seat, None)
        self._waiting.restart()
        actor.kill(self.is_connected)


def _is_lasting(error: BaseException) -> bool:
    """Whether another actor would fail to start in the same way."""
    if isinstance(error, RayActorError):
        return bool(getattr(error, "actor_init_failed", False))
    return not isinstance(error, OutOfMemoryError)
