"""What the system counts: reads from storage, sleeps, and the room that a file takes."""

import os

try:
    import resource
except ImportError:
    resource = None  # type: ignore[assignment]


def storage_reads() -> int | None:
    """Rises whenever this process reads what was not in memory. None where nothing counts that."""
    if resource is None:
        return None
    usage = resource.getrusage(resource.RUSAGE_SELF)
    return usage.ru_inblock + usage.ru_majflt


def sleeps() -> int:
    """How often this process's threads have stopped to wait, for a lock or anything else."""
    return 0 if resource is None else resource.getrusage(resource.RUSAGE_SELF).ru_nvcsw


def disk_bytes(status: os.stat_result) -> int:
    """Less than the size for a sparse file, where the system tells."""
    return status.st_blocks * 512 if hasattr(status, "st_blocks") else status.st_size
