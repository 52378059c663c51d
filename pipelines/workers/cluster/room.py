"""How many actors a loader asks for, and what it does when the cluster has no room for them."""

from collections.abc import Callable
from typing import Literal

import ray

from pipelines.core.errors import ConfigError, counted
from pipelines.core.progress import notice
from pipelines.core.ranks import launched
from pipelines.workers.cluster.options import ActorOptions

_MOST_AUTO_ACTORS = 32
_SECONDS_BEFORE_TELLING, _SECONDS_BEFORE_ASKING_FOR_MORE = 10.0, 30.0


class ClusterRoom:
    def __init__(
        self, options: ActorOptions, workers: int | Literal["auto"], world_size: int | None
    ) -> None:
        self.options, self._workers, self._world_size = options, workers, world_size
        self.size = 0
        """How many actors to ask for. It does not shrink while they run."""
        self.capacity = 0
        self._told: set[str] = set()
        self._lacking = self._running = 0.0

    def look(self, seconds: float, placed: int, take_from_others: Callable[[], int]) -> None:
        """`placed` actors have found room. The loader has been at work for `seconds` more."""
        if self.size and placed >= self.size and self.size == self._workers:
            self._lacking = 0.0
            return
        self.capacity = self.options.capacity()
        is_full = not self.options.actors_within(ray.available_resources())
        self._lacking = self._lacking + seconds if placed < self.size else 0.0
        self._running = self._running + seconds if placed else 0.0
        self.size = max(self.size, self._share(is_full))
        if placed:
            if self._lacking > _SECONDS_BEFORE_TELLING and is_full and self.capacity < self.size:
                self._tell_of_room("some", f"Only {placed} of {self.size} Ray actors have started.")
        elif self._lacking and is_full and self.capacity and (taken := take_from_others()):
            self._lacking = 0.0
            self._tell(
                "taken",
                f"The Ray cluster is full, so another loader gives {counted(taken, 'actor')} up to "
                "this one.\nTo spare their restarts, leave room for the actors of both.",
            )
        elif self._lacking > self.options.patience:
            raise ConfigError(
                f"No Ray actor has started in {self.options.patience:g} s. "
                f"{self.options.describe_room()}\nAdd nodes, lower loader.workers for the other "
                "loaders, or ask for less in loader.ray. If nodes are on their way, raise "
                "loader.ray.patience."
            )
        elif self._lacking > _SECONDS_BEFORE_TELLING:
            self._tell_of_room("none", "No Ray actor has started yet.")

    def start_waiting_anew(self) -> None:
        self._lacking = 0.0

    def _share(self, is_full: bool) -> int:
        """The first rank must not take the room of all."""
        place = launched()
        ranks = self._world_size or (place.world_size if place else 1)
        share = max(1, self.capacity // ranks)
        if self._workers == "auto":
            return min(share, _MOST_AUTO_ACTORS)
        # Once all have theirs, asking for more takes nothing away, and lets an autoscaler know.
        has_settled = is_full and self._running > _SECONDS_BEFORE_ASKING_FOR_MORE
        if ranks == 1 or share >= self._workers or has_settled:
            return self._workers
        self._tell(
            "shared",
            f"The Ray cluster has room for {counted(self.capacity, 'actor')}, so each of {ranks} "
            f"ranks starts {share} of its {self._workers}. More start as nodes join.",
        )
        return share

    def _tell_of_room(self, kind: str, lead: str) -> None:
        self._tell(kind, f"{lead} {self.options.describe_room()} More start when there is room.")

    def _tell(self, kind: str, message: str) -> None:
        if kind not in self._told:
            self._told.add(kind)
            notice(message, any_rank=kind != "shared")
