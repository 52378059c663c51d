"""How many actors a loader asks for.

Ray gives a CPU that comes free to any actor that waits. So the loaders of a rank together ask for
no more than the rank's share, and what one of them gives up cannot go to another rank.
"""

from collections import Counter
from typing import Literal

import ray

from pipelines.core.errors import counted
from pipelines.core.progress import OnceOnly
from pipelines.core.ranks import launched
from pipelines.workers.cluster.options import ActorOptions

_MOST_AUTO_ACTORS = 32
_SECONDS_FOR_ALL_RANKS_TO_START, _SECONDS_BEFORE_TAKING_BACK = 10.0, 30.0


class ClusterRoom:
    def __init__(
        self, options: ActorOptions, workers: int | Literal["auto"], world_size: int | None
    ) -> None:
        self.options, self._workers, self._world_size = options, workers, world_size
        self.size = 0
        """How many actors to ask for."""
        self.capacity = 0
        self.is_alone = False
        """Whether no other loader of this process has been at work since the last look."""
        self._once = OnceOnly()
        self._share, self._is_just_back = 1, False
        self._seconds_alone = self._seconds_running = 0.0

    def look(self, seconds: float, placed: int, rivals: "dict[ClusterRoom, int]") -> None:
        """The loader has been at work for `seconds` more, and `placed` actors have found room.

        `rivals` has that count for this process's other loaders, whose sizes this may lower.
        """
        self._seconds_alone = self._seconds_alone + seconds if self.is_alone else 0.0
        self._seconds_running = self._seconds_running + seconds if placed else 0.0
        self._is_just_back = bool(placed) and not (self.is_alone or self._is_just_back)
        self.is_alone = True
        if self.size and placed >= self.size and self.size == self._workers:
            return
        self.capacity = self.options.capacity()
        self._share = self._share_of_rank(self.size + sum(each.size for each in rivals))
        self.size = self._claim(list(rivals))

    @property
    def _ranks(self) -> int:
        """Processes that get the same samples, as in tensor parallelism, each have actors too."""
        place = launched()
        return max(self._world_size or 1, place.world_size if place else 1)

    def _share_of_rank(self, held: int) -> int:
        share = self.capacity // self._ranks
        if self._workers == "auto" and self._ranks > 1:
            # Other jobs may hold a part, and the first rank must not take all the rest.
            free = self.options.actors_within(ray.available_resources())
            is_early = self._seconds_running < _SECONDS_FOR_ALL_RANKS_TO_START
            share = min(share, held + (free // self._ranks if is_early else free))
        return max(1, share)

    def competes_with(self, other: "ClusterRoom") -> bool:
        return bool(other.size and self.options.needs.keys() & other.options.needs)

    def _claim(self, rivals: "list[ClusterRoom]") -> int:
        """How many actors this loader may have, once the others have given up their surplus."""
        wanted = _MOST_AUTO_ACTORS if self._workers == "auto" else self._workers
        if self._workers != "auto" and self._ranks == 1 and not (rivals and self.capacity):
            return wanted  # those that wait take nobody's room, and let an autoscaler know
        if self._workers != "auto" and self._share < wanted and self._ranks > 1:
            self._once.notice(
                "shared",
                f"The Ray cluster has room for {counted(self.capacity, 'actor')}, so each of "
                f"{self._ranks} ranks starts {self._share} of its {wanted}. More start as nodes "
                "join.",
            )
        wanted = min(wanted, self._share)
        if not (rivals and self.capacity):
            return wanted
        total = ray.cluster_resources()
        while (room := self._room_beside(rivals, total)) < wanted:
            donor = max(rivals, key=lambda each: each.size)
            if not self._may_take_from(donor, room):
                break
            donor.size -= 1
            self._tell_of_turns(f"has room for {counted(self._share, 'actor')} a rank")
        return min(wanted, room)

    def _room_beside(self, rivals: "list[ClusterRoom]", total: dict[str, float]) -> int:
        if not any(each.size for each in rivals):
            return self._share
        left = Counter({name: amount / self._ranks for name, amount in total.items()})
        for each in rivals:
            left.subtract({name: need * each.size for name, need in each.options.needs.items()})
        # The totals include what is left over on each node, which no such actor can use.
        alike = sum(each.size for each in rivals if each.options.needs == self.options.needs)
        return max(0, min(self._share - alike, self.options.actors_within(left)))

    def _may_take_from(self, donor: "ClusterRoom", own: int) -> bool:
        if donor.size <= 1:  # two loaders that work at once would take it from each other for ever
            return not own and self._seconds_alone > 0
        if own and self._is_just_back:  # a short validation would end before more had started
            return False
        return not own or donor.size > own + 1 or self._seconds_alone > _SECONDS_BEFORE_TAKING_BACK

    def take_by_force(self, rivals: "dict[ClusterRoom, int]") -> bool:
        """Where other jobs hold a part of the cluster, a share has less room than it promises."""
        short = self.options.lacking()
        running = [each for each, placed in rivals.items() if placed and each.size]
        donors = [each for each in running if short <= each.options.needs.keys()]
        if not (donors and short and self.capacity and self._seconds_alone):
            return False
        for each, placed in rivals.items():  # or their waiting actors would get the room first
            each.size = min(each.size, placed)
        donor = max(donors, key=lambda each: each.size)
        donor.size -= min(self.size, max(1, donor.size // 2))
        self._tell_of_turns("is full")
        return True

    def _tell_of_turns(self, state: str) -> None:
        self._once.notice(
            "turns",
            f"The Ray cluster {state}, and the loaders want more, so they take turns.\n"
            "To spare the restarts, set loader.workers of each so that together they fit.",
        )
