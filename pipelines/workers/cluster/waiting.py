"""What a loader says and does while the actors that it has asked for do not start."""

from pipelines.core.errors import ConfigError
from pipelines.core.progress import OnceOnly
from pipelines.workers.cluster.room import ClusterRoom

_SECONDS_BEFORE_TELLING = 10.0


class WaitForRoom:
    def __init__(self, room: ClusterRoom) -> None:
        self._room, self._options = room, room.options
        self._seconds = 0.0
        self._once = OnceOnly(any_rank=True)

    def restart(self) -> None:
        self._seconds = 0.0

    def go_on(self, seconds: float, placed: int, rivals: dict[ClusterRoom, int]) -> None:
        """After `ClusterRoom.look`, and with the same arguments."""
        room, patience = self._room, self._options.patience
        self._seconds = self._seconds + seconds if placed < max(1, room.size) else 0.0
        if placed:
            if self._seconds > (_SECONDS_BEFORE_TELLING if room.capacity < room.size else patience):
                self._tell("some", f"Only {placed} of {room.size} Ray actors have started so far.")
        elif self._seconds > patience / 2 and room.take_by_force(rivals):
            self.restart()
        elif self._seconds > patience:
            raise self._no_room()
        elif self._seconds > _SECONDS_BEFORE_TELLING:
            lead = "No Ray actor has started yet: they are slow to start, or waiting for room."
            self._tell("none", lead)

    def _no_room(self) -> ConfigError:
        if self._room.capacity and self._options.lacking():
            fix = "Other ranks, loaders or jobs hold it, so lower loader.workers or add nodes."
        else:
            fix = "Add a node that fits, or ask for less in loader.ray."
        return ConfigError(
            f"No Ray actor has started in {self._options.patience:g} s. "
            f"{self._options.describe_room()}\n{fix} If nodes are on their way, or actors are "
            "slow to start, raise loader.ray.patience."
        )

    def _tell(self, kind: str, lead: str) -> None:
        self._once.notice(kind, f"{lead} {self._options.describe_room()}")
