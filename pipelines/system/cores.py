"""How many cores this process may use."""

import math
import os
from contextlib import suppress
from pathlib import Path

from pipelines.core.ranks import launched

_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_LOCAL_RANK_COUNTS = ("LOCAL_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE", "SLURM_NTASKS_PER_NODE")


def usable_cores() -> int:
    """This rank's part of the cores that affinity and a container's quota leave."""
    machine = os.cpu_count() or 1
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else machine
    ranks = _ranks_on_this_machine()
    # Ranks that are pinned to cores of their own have had their part already.
    own = allowed if allowed * ranks <= machine else allowed / ranks
    return max(1, math.ceil(min(own, _quota() / ranks)))


def _ranks_on_this_machine() -> int:
    for name in _LOCAL_RANK_COUNTS:
        if os.environ.get(name, "").isdecimal():
            return max(1, int(os.environ[name]))
    # Lightning's launcher gives no local count. Machines rarely have more than eight devices.
    place = launched()
    return min(place.world_size, 8) if place else 1


def _quota() -> float:
    """The tightest limit of this process's cgroup and those above it, in cores."""
    folders = {_CGROUP}
    with suppress(OSError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            if line.startswith("0::"):
                own = Path(line[3:].lstrip("/"))
                folders |= {_CGROUP / folder for folder in (own, *own.parents)}
    limits = [[folder / "cpu.max"] for folder in folders]
    limits.append([_CGROUP / "cpu/cpu.cfs_quota_us", _CGROUP / "cpu/cpu.cfs_period_us"])
    quota = math.inf
    for files in limits:
        with suppress(OSError, ValueError):  # no such cgroup, or a limit of "max"
            allowed, period = map(int, " ".join(file.read_text() for file in files).split())
            quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota
