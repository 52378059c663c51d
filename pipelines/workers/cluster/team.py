"""The actors of a loader: starts them, gives them the job, and replaces those that die."""

import os
import time
import weakref
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import islice
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, Literal, Protocol

import ray
from ray.exceptions import ActorDiedError, RayActorError, RayTaskError

from pipelines.core.errors import ConfigError, counted
from pipelines.core.progress import notice
from pipelines.core.ranks import launched
from pipelines.workers.cluster.actor_handle import ActorHandle, Call, CallResult
from pipelines.workers.cluster.actor_main import Rebuild
from pipelines.workers.cluster.connection import connect, connection
from pipelines.workers.cluster.failures import cannot_start, died_while_starting
from pipelines.workers.cluster.options import ActorOptions
from pipelines.workers.cluster.pickling import SharedParts
from pipelines.workers.cluster.software import require_same_software
from pipelines.workers.process_main import Failure

_MOST_AUTO_ACTORS = 32
_SECONDS_BETWEEN_COUNTS, _SECONDS_BEFORE_TELLING = 3.0, 10.0
_MOST_DEATHS_AT_START = 3
_INDEX_CHUNK_BYTES = 64 << 20
_TEAMS: "weakref.WeakSet[ActorTeam]" = weakref.WeakSet()


class Rebuildable(Protocol):
    index_files: dict[str, Path]

    @property
    def shared(self) -> SharedParts: ...

    def recipe(self) -> Rebuild: ...


class ActorTeam:
    """Its actors run while it is `kept`, so one start serves all the passes before training."""

    def __init__(
        self,
        blueprint: Rebuildable,
        options: ActorOptions,
        workers: int | Literal["auto"],
        world_size: int | None,
        shows_progress: bool,
    ) -> None:
        self._blueprint, self._options, self.shows_progress = blueprint, options, shows_progress
        self._workers, self._world_size = workers, world_size
        self.size = 0 if workers == "auto" else workers
        """How many actors it asks for."""
        self._keepers, self._told, self._fetched = 0, set[str](), Counter[str]()
        self._forget_actors()
        _TEAMS.add(self)

    def __reduce__(self) -> tuple[Any, ...]:
        counts = self._workers, self._world_size
        return ActorTeam, (self._blueprint, self._options, *counts, self.shows_progress)

    def _forget_actors(self) -> None:
        self._actors: dict[int, ActorHandle] = {}
        self._results: SimpleQueue[CallResult] = SimpleQueue()
        self._connection: tuple[int, str | None] | None = None
        self._job: Any = None
        self._recipe: Any = None
        self._indexes: dict[str, list[Any]] = {}
        self._deaths_at_start = self._capacity = 0
        self._next_count = 0.0
        self._lacking_since: float | None = None

    @contextmanager
    def kept(self) -> Iterator[None]:
        self._keepers += 1
        try:
            yield
        finally:
            self._keepers -= 1
            if not self._keepers:
                self.dismiss()

    def dismiss(self) -> None:
        for actor in list(self._actors.values()):
            self._remove(actor)
        self._forget_actors()

    @property
    def ready(self) -> list[ActorHandle]:
        return [each for each in self._actors.values() if each.job is self._job and self._job]

    @property
    def is_starting(self) -> bool:
        """Whether more actors are about to be ready."""
        return len(self.ready) < min(self.size, self._capacity)

    @property
    def is_connected(self) -> bool:
        return self._connection == (os.getpid(), connection())

    def describe(self) -> str:
        nodes = {each.node_id for each in self.ready}
        return f"{len(self.ready)} running on {counted(len(nodes), 'node')}" if nodes else ""

    def with_fetched(self, own: dict[str, Any]) -> dict[str, Any]:
        """This process's figures of stores, and those of all its actors so far."""
        total = Counter(own)
        for figures in (self._fetched, *(each.fetched for each in self._actors.values())):
            total.update(figures)
        return dict(total)

    def load(self, job: Any) -> None:
        """Gives every actor the job, in place of any earlier one."""
        if not self.is_connected:
            self.dismiss()
            self._connect()
        self._job = ray.put(self._blueprint.shared.pickled(job))
        for actor in self._actors.values():
            if actor.node:
                self._send_job(actor)

    def _connect(self) -> None:
        connect()
        self._recipe = ray.put(self._blueprint.recipe())
        self._indexes = dict(self._lent_indexes())
        self._connection, self._actor_class = (
            (os.getpid(), connection()),
            self._options.actor_class(),
        )

    def _lent_indexes(self) -> Iterator[tuple[str, list[Any]]]:
        for name, path in self._blueprint.index_files.items():
            with suppress(OSError), open(path, "rb") as file:  # or the actors build it
                yield name, list(map(ray.put, iter(partial(file.read, _INDEX_CHUNK_BYTES), b"")))

    def attend(self, seconds: float) -> None:
        """Handles the answers that have come, or the first that comes within so long."""
        if (now := time.monotonic()) >= self._next_count:
            self._next_count = now + _SECONDS_BETWEEN_COUNTS
            self._count()
            self._look_at_room(now)
        for seat in range(self.size) if len(self._actors) < self.size else ():
            if seat not in self._actors:
                self._start(seat)
        with suppress(Empty):
            result = self._results.get(timeout=seconds)
            while True:
                self._handle(result)
                result = self._results.get_nowait()

    def _count(self) -> None:
        if self._workers == "auto" or len(self.ready) < self.size:
            self._capacity = self._options.capacity()
        if self._workers == "auto":
            place = launched()
            share = self._capacity // (self._world_size or (place.world_size if place else 1))
            self.size = max(self.size, 1, min(share, _MOST_AUTO_ACTORS))

    def _start(self, seat: int) -> None:
        actor = ActorHandle(seat, self._actor_class.remote(seat + 1), self._results)
        self._actors[seat] = actor
        introduced = partial(self._introduced, actor)
        actor.expect(actor.remote.introduce.remote(), Call(actor, actor.setup, introduced))

    def _introduced(self, actor: ActorHandle, answer: tuple[str, str, dict[str, str]]) -> None:
        actor.node, actor.node_id, software = answer
        require_same_software(software, actor.node, self._told)
        built = actor.remote.build.remote(self._recipe, self._indexes)
        actor.expect(built, Call(actor, actor.setup, partial(self._built, actor, None)))
        self._send_job(actor)

    def _send_job(self, actor: ActorHandle) -> None:
        loaded = partial(self._built, actor, self._job)
        actor.expect(actor.remote.load.remote(self._job), Call(actor, actor.setup, loaded))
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
            call.on_answer(result.value)
        elif call.queue is actor.setup and _is_lasting(error):
            raise cannot_start(error) from error
        elif isinstance(error, RayTaskError | ray.exceptions.ObjectLostError):
            # Its answer, or a part that it was given, was on a node that has gone.
            call.queue.finish(result)
            call.is_lost = True
        else:
            self._replace(actor, error)

    def _replace(self, actor: ActorHandle, error: BaseException) -> None:
        alive = {node["NodeID"] for node in ray.nodes() if node["Alive"]}
        is_crash = isinstance(error, ActorDiedError) and actor.node_id in alive | {None}
        running = [call for each in (actor.batches, actor.reads) for call in islice(each.calls, 1)]
        self._remove(actor)
        self._next_count = 0.0
        if is_crash and actor.job is None:
            self._deaths_at_start += 1
            if self._deaths_at_start >= _MOST_DEATHS_AT_START * self.size:
                raise died_while_starting(error) from error
        for call in running if is_crash else ():
            if call.on_death:
                call.on_death()
        if actor.node:
            how = "has died" if is_crash else "is out of reach"
            notice(
                f"A Ray actor on {actor.node} {how}. Others redo its batches, and a new one starts "
                "when there is room.",
                any_rank=True,
            )

    def _remove(self, actor: ActorHandle) -> None:
        self._fetched.update(actor.fetched)
        self._actors.pop(actor.seat, None)
        actor.kill(self.is_connected)

    def _look_at_room(self, now: float) -> None:
        placed = sum(each.node is not None for each in self._actors.values())
        if placed == self.size or (placed and "partial" in self._told):
            self._lacking_since = None
            return
        self._lacking_since = self._lacking_since or now
        waited = now - self._lacking_since
        is_full = not self._options.actors_within(ray.available_resources())
        if not placed and waited and is_full and self._take_room_from_others():
            self._lacking_since = now
        elif not placed and waited > self._options.patience:
            raise ConfigError(
                f"No Ray actor has started in {self._options.patience:g} s. "
                f"{self._options.describe_room()}\nAdd nodes, lower loader.workers for the other "
                "ranks and loaders, or ask for less in loader.ray. If nodes are on their way, "
                "raise loader.ray.patience."
            )
        elif waited > _SECONDS_BEFORE_TELLING and (is_full or not placed):
            self._tell_of_room(placed)

    def _tell_of_room(self, placed: int) -> None:
        if (kind := "partial" if placed else "none") not in self._told:
            self._told.add(kind)
            lead = f"Only {placed} of {self.size} Ray actors have" if placed else "No Ray actor has"
            rest = "The others start when there is room." if placed else "Waiting for room."
            notice(f"{lead} started. {self._options.describe_room()} {rest}", any_rank=True)

    def _take_room_from_others(self) -> bool:
        """As a validation loader must, where the training loader has filled the cluster."""
        others = [team for team in _TEAMS if team is not self and team.is_connected]
        if not (donor := max(others, key=lambda team: len(team.ready), default=None)):
            return False
        if not (running := donor.ready):
            return False
        given = running[-min(self.size, max(1, len(running) // 2)) :]
        # Those that wait for room would get it first.
        waiting = [(t, a) for t in others for a in t._actors.values() if not a.node]
        for team, actor in [*waiting, *((donor, each) for each in given)]:
            team._remove(actor)
        if "taken" not in self._told:
            self._told.add("taken")
            notice(
                f"The Ray cluster is full, so another loader gives {counted(len(given), 'actor')} "
                "up to this one.\nTo spare the restarts, lower loader.workers.",
                any_rank=True,
            )
        return True


def _is_lasting(error: BaseException) -> bool:
    """Whether another actor would fail to start in the same way."""
    if isinstance(error, RayActorError):
        return bool(getattr(error, "actor_init_failed", False))
    return not isinstance(error, ray.exceptions.OutOfMemoryError)
