"""Reads, writes and hints at an offset of an open file.

The fallbacks move the file's position, so no two threads may share a descriptor.
"""

import os
from collections.abc import Callable
from contextlib import suppress

# Without O_BINARY, Windows would change line endings and stop at the byte 0x1A.
_READING = os.O_RDONLY | getattr(os, "O_BINARY", 0)


def open_for_reading(path: str | bytes) -> int:
    return os.open(path, _READING)


def _seek_and_read(descriptor: int, length: int, offset: int) -> bytes:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.read(descriptor, length)


def _seek_and_write(descriptor: int, data: bytes, offset: int) -> int:
    os.lseek(descriptor, offset, os.SEEK_SET)
    return os.write(descriptor, data)


def _seek_and_read_into(descriptor: int, buffers: list[memoryview], offset: int) -> int:
    with open(descriptor, "rb", buffering=0, closefd=False) as file:
        file.seek(offset)
        return file.readinto(buffers[0])


# Each may do less than it is asked to, and says how much.
read_at: Callable[[int, int, int], bytes] = getattr(os, "pread", _seek_and_read)
write_at: Callable[[int, bytes, int], int] = getattr(os, "pwrite", _seek_and_write)
read_into: Callable[[int, list[memoryview], int], int] = getattr(os, "preadv", _seek_and_read_into)


CAN_PREFETCH = hasattr(os, "posix_fadvise")
# Linux cuts a hint to the disk's read-ahead or its longest request, which may be this short.
_LONGEST_HINT = 128 << 10


def hint_parts(start: int, length: int) -> list[tuple[int, int]]:
    """The start and the length of each."""
    if length <= _LONGEST_HINT:
        return [(start, length)]
    stop = start + length
    return [(at, min(stop - at, _LONGEST_HINT)) for at in range(start, stop, _LONGEST_HINT)]


def prefetch(descriptor: int, offset: int, length: int) -> None:
    """Has the system start fetching a range, where it offers that."""
    if CAN_PREFETCH:
        with suppress(OSError):
            for part in hint_parts(offset, length):
                os.posix_fadvise(descriptor, *part, os.POSIX_FADV_WILLNEED)


def is_parents_input(descriptor: int) -> bool:
    """Whether this is the standard input of the parent process too. Only Linux can tell."""
    try:
        return os.path.samestat(os.stat(f"/proc/{os.getppid()}/fd/0"), os.fstat(descriptor))
    except OSError:
        return False


def most_descriptors() -> int:
    """How many files this process may have open."""
    try:
        import resource
    except ImportError:
        return 512
    limit = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return limit if limit > 0 else 1 << 20


def allow_most_descriptors() -> None:
    """For a process of our own. Each request in flight takes a socket and a file."""
    with suppress(ImportError, ValueError, OSError):
        import resource

        now, most = resource.getrlimit(resource.RLIMIT_NOFILE)
        wanted = max(now, min(10_240, most) if most > 0 else 10_240)
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
