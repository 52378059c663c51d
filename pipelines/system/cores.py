"""How many cores this process may use."""

import math
import os
import re
from contextlib import suppress
from pathlib import Path

from pipelines.core.ranks import launched

_CGROUP = Path("/sys/fs/cgroup")
_OWN_CGROUPS = Path("/proc/self/cgroup")
_LOCAL_RANK_COUNTS = (
    "LOCAL_WORLD_SIZE",
    "OMPI_COMM_WORLD_LOCAL_SIZE",
    "MPI_LOCALNRANKS",
    "SLURM_STEP_TASKS_PER_NODE",
    "SLURM_NTASKS_PER_NODE",
)


def usable_cores() -> int:
    """This rank's part of the cores that affinity, a cpuset and a container's quota leave."""
    allowed, (ranks, counted_by) = _affinity(0), _ranks_on_this_machine()
    for_all = _cpuset()
    if counted_by in ("LOCAL_WORLD_SIZE", None):  # such ranks start with their launcher's cores
        for_all = min(for_all, _affinity(os.getppid()))
    # Ranks that are pinned to cores of their own have had their part already.
    own = allowed if allowed * ranks <= for_all else allowed / ranks
    return max(1, math.ceil(min(own, _quota() / ranks)))


def _affinity(process: int) -> int:
    if hasattr(os, "sched_getaffinity"):
        with suppress(OSError):
            return len(os.sched_getaffinity(process))
    return os.cpu_count() or 1


def _ranks_on_this_machine() -> tuple[int, str | None]:
    """And the variable that says so."""
    for name in _LOCAL_RANK_COUNTS:
        if count := re.match(r"\d+", os.environ.get(name, "")):  # Slurm writes 4(x2),3
            return max(1, int(count[0])), name
    # Lightning's launcher gives no local count. Machines rarely have more than eight devices.
    place = launched()
    return min(place.world_size, 8) if place else 1, None


def _own_cgroups(controller: str = "") -> list[Path]:
    """The folders of this process's cgroup and of those above it. Version 1 has controllers."""
    own = Path()
    with suppress(OSError, ValueError):
        for line in _OWN_CGROUPS.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if controller in controllers.split(","):
                own = Path(path.lstrip("/"))
    return [_CGROUP / controller / folder for folder in (own, *own.parents)]


def _cpuset() -> int:
    """How many cores a scheduler or a container has given to the job."""
    files = [folder / "cpuset.cpus.effective" for folder in _own_cgroups()]
    files += [folder / "cpuset.effective_cpus" for folder in _own_cgroups("cpuset")]
    for file in files:
        with suppress(OSError, ValueError):
            spans = [list(map(int, span.split("-"))) for span in file.read_text().split(",")]
            return sum(span[-1] - span[0] + 1 for span in spans)
    return os.cpu_count() or 1


def _quota() -> float:
    """The tightest limit of this process's cgroup and those above it, in cores."""
    limits = [[folder / "cpu.max"] for folder in _own_cgroups()]
    limits.append([_CGROUP / "cpu/cpu.cfs_quota_us", _CGROUP / "cpu/cpu.cfs_period_us"])
    quota = math.inf
    for files in limits:
        with suppress(OSError, ValueError):  # no such cgroup, or a limit of "max"
            allowed, period = map(int, " ".join(file.read_text() for file in files).split())
            quota = min(quota, allowed / period) if allowed > 0 else quota
    return quota
