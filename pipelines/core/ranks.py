"""Which process of a distributed job this is."""

import os
import sys
from typing import NamedTuple

from pipelines.core.errors import ConfigError


class Placement(NamedTuple):
    rank: int
    world_size: int


ALONE = Placement(0, 1)


def launched() -> Placement | None:
    """The place that the process group gives, else the launcher's variables, else None."""
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Placement(distributed.get_rank(), distributed.get_world_size())
    rank, world_size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not world_size:
        return None
    if not (rank.isdecimal() and world_size.isdecimal() and int(rank) < int(world_size)):
        raise ConfigError(
            f"The environment has RANK={rank} and WORLD_SIZE={world_size}.\n"
            "Set them to whole numbers with RANK below WORLD_SIZE, or unset both."
        )
    return Placement(int(rank), int(world_size))


def is_first() -> bool:
    """Whether this process speaks for the job. Lightning's launcher sets only LOCAL_RANK."""
    place = launched()
    return place.rank == 0 if place else os.environ.get("LOCAL_RANK", "0") == "0"


class RankFinder:
    """Looks again at each use, since trainers start the process group after building loaders."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._rank, self._world_size = rank, world_size
        self._found: Placement | None = None

    def find(self) -> Placement:
        if self._rank is None or self._world_size is None:
            # Keep what was found, for a state saved after the group has been shut down.
            self._found = launched() or self._found
        rank = self._found.rank if self._rank is None and self._found else self._rank
        world_size = self._world_size or (self._found or ALONE).world_size
        if rank is None and world_size > 1:
            raise ConfigError(
                f"sharding.world_size is {world_size}, but this process has no rank.\n"
                "Set sharding.rank too, or start it with torchrun."
            )
        if rank is not None and rank >= world_size:
            raise ConfigError(
                f"sharding.rank is {rank}, but the world size is {world_size}.\n"
                "Ranks count from 0: lower sharding.rank or raise sharding.world_size."
            )
        return Placement(rank or 0, world_size)
