"""Chooses how to execute a job, from what its components declare."""

import math
import multiprocessing
import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

from pipelines.protocols import Mode, Work

_WORKERS_FOR_WAITING = 8
_MOST_AUTO_WORKERS = 16


class Choice(NamedTuple):
    mode: Literal["inline", "thread", "process"]
    workers: int
    reason: str


def choose(mode: Mode, most: int | Literal["auto"], work: Work) -> Choice:
    if most == 0:
        return Choice("inline", 0, "loader.workers is 0")
    cores = usable_cores()
    if most == "auto":
        most = min(cores, _MOST_AUTO_WORKERS)
        most = max(most, _WORKERS_FOR_WAITING) if work is Work.WAITING else most
    if mode != "auto":
        return Choice(mode, most, f"loader.mode is {mode}")
    if work is Work.LIGHT:
        return Choice("inline", 0, "a batch takes less time to make than to hand over")
    if work is Work.NATIVE:
        return Choice("thread", min(most, cores), "the work releases the GIL")
    if work is Work.WAITING:
        return Choice("thread", most, "the source waits on I/O")
    if multiprocessing.current_process().daemon:
        return Choice("thread", 1, "this process is a daemon and may not start others")
    return Choice("process", most, "custom code may hold the GIL")


def usable_cores() -> int:
    """This rank's part of the cores that affinity and a container's quota leave."""
    cores = float(os.cpu_count() or 1)
    ranks = os.environ.get("LOCAL_WORLD_SIZE", "1")
    sharing = max(1, int(ranks)) if ranks.isdecimal() else 1
    if hasattr(os, "sched_getaffinity"):
        cores = len(os.sched_getaffinity(0))
    return max(1, math.ceil(min(cores, _quota()) / sharing))


def _quota(root: Path = Path("/sys/fs/cgroup")) -> float:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # no such cgroup, or a limit of "max"
            allowed, period = map(int, " ".join((root / f).read_text() for f in files).split())
            if allowed > 0:
                return allowed / period
    return math.inf
