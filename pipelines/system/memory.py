"""How much memory this process may use."""

import math
import mmap
import os
import re
from contextlib import suppress
from pathlib import Path

_CGROUP_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


def machine_memory() -> int:
    """In bytes, or 0 where the system does not tell."""
    try:
        return os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
    except (AttributeError, ValueError, OSError):
        return 0


def page_table_bytes() -> int | None:
    """Of this process. None where the system does not tell."""
    with suppress(OSError):
        if found := re.search(rb"VmPTE:\s*(\d+) kB", Path("/proc/self/status").read_bytes()):
            return int(found[1]) << 10
    return None


def memory_limit() -> float:
    """The least of the machine's, the container's and the process's bytes. Infinite if unknown."""
    limits = [math.inf, machine_memory()]
    for path in _CGROUP_LIMITS:
        with suppress(OSError, ValueError):  # no such cgroup, or a limit of "max"
            limits.append(int(Path(path).read_text()))
    with suppress(ImportError):
        import resource

        limits += [
            resource.getrlimit(each)[0] for each in (resource.RLIMIT_DATA, resource.RLIMIT_AS)
        ]
    return min(limit for limit in limits if limit > 0)
