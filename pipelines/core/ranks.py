"""Which process of a distributed job this is."""

import os
import sys
from typing import NamedTuple

from pipelines.core.errors import ConfigError


class Placement(NamedTuple):
    rank: int
    world_size: int


ALONE = Placement(0, 1)

# The variables with a task's number and with the count of tasks, and the program that sets them.
_TASK_VARIABLES = (
    ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "mpirun"),
    ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", "srun"),
    ("SLURM_PROCID", "SLURM_NTASKS", "srun"),
    ("PMI_RANK", "PMI_SIZE", "mpirun"),
)


def in_process_group() -> Placement | None:
    distributed = sys.modules.get("torch.distributed")
    if distributed and distributed.is_available() and distributed.is_initialized():
        return Placement(distributed.get_rank(), distributed.get_world_size())
    return None


def launched() -> Placement | None:
    """The place that the process group gives, else the launcher's variables, else None."""
    if place := in_process_group():
        return place
    rank, world_size = os.environ.get("RANK"), os.environ.get("WORLD_SIZE")
    if not rank or not world_size:
        return None
    if not (rank.isdecimal() and world_size.isdecimal() and int(rank) < int(world_size)):
        raise ConfigError(
            f"The environment has RANK={rank} and WORLD_SIZE={world_size}.\n"
            "Set them to whole numbers with RANK below WORLD_SIZE, or unset both."
        )
    return Placement(int(rank), int(world_size))


def is_one_machine(place: Placement) -> bool:
    """As far as is known: only torchrun tells how many ranks a machine has."""
    return place.world_size == 1 or os.environ.get("LOCAL_WORLD_SIZE") == str(place.world_size)


def is_first() -> bool:
    """Whether this process speaks for the job. Lightning's launcher sets only LOCAL_RANK."""
    place = launched()
    return place.rank == 0 if place else os.environ.get("LOCAL_RANK", "0") == "0"


def _notice_other_tasks() -> None:
    """They are not taken for ranks, since each may be a job of its own, as in a sweep."""
    from pipelines.core.progress import notice  # which imports this module

    for number, count, program in _TASK_VARIABLES:
        task, tasks = os.environ.get(number, ""), os.environ.get(count, "")
        # A batch script has these variables too, though it runs only once.
        is_script = "SLURM_JOB_ID" in os.environ and "SLURM_STEP_ID" not in os.environ
        if not (task.isdecimal() and tasks.isdecimal()):
            continue
        if is_script and (program, task) == ("srun", "0"):
            continue
        if int(tasks) > 1:
            notice(
                f"{program} started {tasks} tasks, but there is no process group, so each gets all "
                f"the data.\nTo share it out, start the group first, or set RANK=${number} and "
                f"WORLD_SIZE=${count}. For independent tasks, pass sharding.world_size=1.",
                any_rank=True,
            )
        return


class RankFinder:
    """Looks again at each use, since trainers start the process group after building loaders."""

    def __init__(self, rank: int | None, world_size: int | None) -> None:
        self._rank, self._world_size = rank, world_size
        self._found: Placement | None = None
        self._has_looked = False

    def find(self) -> Placement:
        if self._rank is None or self._world_size is None:
            # Keep what was found, for a state saved after the group has been shut down.
            self._found = launched() or self._found
            if not (self._found or self._world_size or self._has_looked):
                _notice_other_tasks()
            self._has_looked = True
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
