"""Maps files through the C library.

Python's own `mmap` keeps a descriptor for each mapping, and so stops at the open-file limit.
"""

import ctypes
import mmap
import os
import threading
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from pipelines.core.protocols import Array, Indices

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

_MAP_FIXED = 0x10  # on Linux and macOS alike
_HUGE_PAGE = 2 << 20


class _Budget:
    """What this process may still map. Files beyond it are read instead; none is ever evicted.

    Linux allows about 65,000 mappings. Mapping more than fits in memory saves no reads and
    costs page tables.
    """

    def __init__(self) -> None:
        self.mappings = 30_000
        self.bytes = os.sysconf("SC_PHYS_PAGES") * mmap.PAGESIZE
        self.new_lock()
        os.register_at_fork(after_in_child=self.new_lock)

    def new_lock(self) -> None:
        # Re-entrant, since the garbage collector may unmap while this thread maps.
        self.lock = threading.RLock()


BUDGET = _Budget()


class Arena:
    """A reserved range of addresses that files are mapped into, one after another.

    No other memory then lies between them. If a batch's did, NumPy would see it overlap a view
    of all the files, and copy every row twice.
    """

    def __init__(self, sizes: Indices) -> None:
        room = min(int(_room_for(sizes).sum()), 2 * BUDGET.bytes) + _HUGE_PAGE
        start = _libc.mmap(None, room, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
        self._held = SimpleNamespace(start=start, stop=start + room * (start > 0), sizes=[])
        self._next = start
        # Not at exit, when other threads may still be reading.
        weakref.finalize(self, _release, self._held).atexit = False

    def has_room(self, size: int) -> bool:
        within_budget = BUDGET.mappings > 0 and BUDGET.bytes >= size
        return within_budget and self._next + int(_room_for(size)) <= self._held.stop

    def map(self, descriptor: int, size: int, scattered: bool) -> int | None:
        """The file's address. Call it under `BUDGET.lock`, after `has_room`."""
        address = self._next + -self._next % int(_alignment(size))
        flags = mmap.MAP_SHARED | _MAP_FIXED
        if _libc.mmap(address, size, mmap.PROT_READ, flags, descriptor, 0) != address:
            self._held.stop = self._next  # the attempt may have given up the rest of the range
            return None
        if scattered:  # or a miss reads hundreds of KiB around its row
            _libc.madvise(address, size, mmap.MADV_RANDOM)
        self._next = address + size + -size % mmap.PAGESIZE
        self._held.sizes.append(size)
        BUDGET.mappings -= 1
        BUDGET.bytes -= size
        return int(address)


def _alignment(size: Any) -> Any:
    """Large files start on a huge page, so that the system can map them in such pages."""
    return np.where(size >= 8 * _HUGE_PAGE, _HUGE_PAGE, mmap.PAGESIZE)


def _room_for(size: Any) -> Any:
    return size + _alignment(size) + mmap.PAGESIZE


def _release(held: SimpleNamespace) -> None:
    with BUDGET.lock:
        if held.stop > held.start:
            _libc.munmap(held.start, held.stop - held.start)
        BUDGET.mappings += len(held.sizes)
        BUDGET.bytes += sum(held.sizes)


def will_need(address: int, length: int) -> None:
    _libc.madvise(address, length, mmap.MADV_WILLNEED)


def map_memory(descriptor: int, size: int) -> Array:
    """A whole file as writable bytes, mapped for as long as any view of them lives."""
    access = mmap.PROT_READ | mmap.PROT_WRITE
    base = _libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
    if base <= 0:
        raise MemoryError(f"Cannot map {size:,} bytes: {os.strerror(ctypes.get_errno())}.")
    memory = raw_view(data=(base, False), shape=(size,), typestr="|u1")
    weakref.finalize(memory, _libc.munmap, base, size).atexit = False
    return memory


def raw_view(**interface: Any) -> Array:
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))
