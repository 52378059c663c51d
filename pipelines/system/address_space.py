"""Maps files through the C library.

Python's own `mmap` keeps a descriptor for each mapping, and so stops at the open-file limit.
Without the C library no arena has room, so the files are read, and `map_file` uses Python's.
"""

import ctypes
import mmap
import multiprocessing
import os
import threading
import weakref
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from pipelines.core.protocols import Array, Indices
from pipelines.system.descriptors import hint_parts
from pipelines.system.forking import in_forked_child
from pipelines.system.libc import c_function
from pipelines.system.memory import machine_memory, memory_limit

_RANGE = ctypes.c_void_p, ctypes.c_size_t
_mmap = c_function(
    "mmap", ctypes.c_ssize_t, *_RANGE, ctypes.c_int, ctypes.c_int, ctypes.c_int, ctypes.c_int64
)
_madvise = c_function("madvise", ctypes.c_int, *_RANGE, ctypes.c_int)
_munmap = c_function("munmap", ctypes.c_int, *_RANGE)
HAS_C_MAPPING = bool(_mmap and _madvise and _munmap)

_MAP_FIXED = 0x10  # on Linux and macOS alike
_HUGE_PAGE = 2 << 20
# Such files start on a huge page, so that the system can map them in such pages.
_LARGE_FILE_BYTES = 8 * _HUGE_PAGE
# Reading so much costs little more than opening the file for one row.
_SMALL_FILE_BYTES = 32 << 10
_MOST_PASSING_BYTES = 4 << 40
_COPY_ALIGNMENT, _SLAB_BYTES = 512, 2 * _HUGE_PAGE


def _most_mappings() -> int:
    try:
        return int(Path("/proc/sys/vm/max_map_count").read_text())
    except (OSError, ValueError):
        return 60_000


class _Budget:
    """What this process may still map. Files beyond it are read instead; none is ever evicted.

    Linux allows about 65,000 mappings by default. Mapping more than fits in memory saves no reads
    and costs page tables. Once the mappings are spent, small files are copied into memory.
    """

    def __init__(self) -> None:
        self.mappings = min(_most_mappings() // 2, 200_000)  # each one slows a fork
        self.bytes = machine_memory()  # where that is unknown, nothing is mapped
        self.copied_bytes = int(min(memory_limit() / 32, 512 << 20))
        self.new_lock()
        in_forked_child(self.new_lock)

    def new_lock(self) -> None:
        # Re-entrant, since the garbage collector may unmap while this thread maps.
        self.lock = threading.RLock()


BUDGET = _Budget()


@dataclass
class _Reservation:
    start: int = 0
    stop: int = 0
    sizes: list[int] = field(default_factory=list)
    """Of the files mapped into it."""
    slabs: int = 0


def _reserve(size: int) -> _Reservation:
    """An empty one if the system refuses."""
    if not HAS_C_MAPPING:
        return _Reservation()
    start = _mmap(None, size, 0, mmap.MAP_PRIVATE | mmap.MAP_ANON, -1, 0)
    return _Reservation(start, start + size) if start > 0 else _Reservation()


class Arena:
    """A reserved range of addresses that files are mapped into, one after another.

    No other memory then lies between them. If a batch's did, NumPy would see it overlap a view
    of all the files, and copy every row twice.

    One that is `passing` ends before its page tables have grown, so its bytes do not count.
    """

    def __init__(self, sizes: Indices, passing: bool = False) -> None:
        self._passing, most = passing, _MOST_PASSING_BYTES if passing else 2 * BUDGET.bytes
        alignments = np.where(sizes >= _LARGE_FILE_BYTES, _HUGE_PAGE, mmap.PAGESIZE)
        room = min(int((sizes + alignments + mmap.PAGESIZE).sum()), most) + 2 * _SLAB_BYTES
        self._held = _reserve(room)
        self.start = self._next = self._held.start
        self._slab: Array = np.empty(0, np.uint8)
        """What is left of the memory for copies."""
        # Not at exit, when other threads may still be reading.
        weakref.finalize(self, _release, self._held).atexit = False

    def words(self) -> Array:
        """All of it, mapped or not. So the view may be indexed, but never copied or printed."""
        count = (self._held.stop - self.start) // 8
        if not count:
            return np.empty(0, np.uint64)
        return raw_view(data=(self.start, True), shape=(count,), typestr=np.dtype(np.uint64).str)

    def has_room(self, size: int) -> bool:
        within_budget = BUDGET.mappings > 0 and (self._passing or BUDGET.bytes >= size)
        return within_budget and self._address_for(size) + size + mmap.PAGESIZE <= self._held.stop

    def _address_for(self, size: int) -> int:
        alignment = _HUGE_PAGE if size >= _LARGE_FILE_BYTES else mmap.PAGESIZE
        return self._next + -self._next % alignment

    def map(self, descriptor: int, size: int, scattered: bool) -> int | None:
        """The file's address. Call it under `BUDGET.lock`, after `has_room`."""
        address = self._address_for(size)
        flags = mmap.MAP_SHARED | _MAP_FIXED
        if _mmap(address, size, mmap.PROT_READ, flags, descriptor, 0) != address:
            self._held.stop = self._next  # the attempt may have given up the rest of the range
            return None
        if scattered:  # or a miss reads hundreds of KiB around its row
            _madvise(address, size, mmap.MADV_RANDOM)
        self._next = address + size + -size % mmap.PAGESIZE
        self._held.sizes.append(0 if self._passing else size)
        BUDGET.mappings -= 1
        BUDGET.bytes -= self._held.sizes[-1]
        return address

    def memory_for_copy(self, size: int) -> Array | None:
        """For a small file that cannot be mapped. Call it under `BUDGET.lock`."""
        if size > _SMALL_FILE_BYTES or (size > len(self._slab) and not self._add_slab()):
            return None
        memory, self._slab = self._slab[:size], self._slab[size + -size % _COPY_ALIGNMENT :]
        return memory

    def _add_slab(self) -> bool:
        address = self._next + -self._next % _HUGE_PAGE
        is_worker = multiprocessing.current_process().daemon  # of which each would have its own
        if (
            is_worker
            or BUDGET.copied_bytes < _SLAB_BYTES
            or address + _SLAB_BYTES > self._held.stop
        ):
            return False
        flags = mmap.MAP_PRIVATE | mmap.MAP_ANON | _MAP_FIXED
        if _mmap(address, _SLAB_BYTES, mmap.PROT_READ | mmap.PROT_WRITE, flags, -1, 0) != address:
            self._held.stop = self._next
            return False
        if hasattr(mmap, "MADV_HUGEPAGE"):
            _madvise(address, _SLAB_BYTES, mmap.MADV_HUGEPAGE)
        self._slab = raw_view(data=(address, False), shape=(_SLAB_BYTES,), typestr="|u1")
        self._next = address + _SLAB_BYTES
        self._held.slabs += 1
        BUDGET.copied_bytes -= _SLAB_BYTES
        return True


def _release(held: _Reservation) -> None:
    with BUDGET.lock:
        if held.stop > held.start:
            _munmap(held.start, held.stop - held.start)
        BUDGET.mappings += len(held.sizes)
        BUDGET.bytes += sum(held.sizes)
        BUDGET.copied_bytes += held.slabs * _SLAB_BYTES


def will_need(address: int, length: int) -> None:
    for part in hint_parts(address, length):
        _madvise(*part, mmap.MADV_WILLNEED)


def will_need_part(mapped: Array, offset: int, length: int) -> None:
    """Of what `map_file` gave."""
    start, stop = offset - offset % mmap.PAGESIZE, min(offset + length, len(mapped))
    if HAS_C_MAPPING and length and start < stop:
        will_need(mapped.ctypes.data + start, stop - start)


def map_file(descriptor: int, size: int, *, writable: bool) -> Array:
    """The first `size` bytes of a file, mapped for as long as any view of them lives."""
    if not size:
        return np.empty(0, np.uint8)
    if not HAS_C_MAPPING:
        access = mmap.ACCESS_WRITE if writable else mmap.ACCESS_READ
        return np.frombuffer(mmap.mmap(descriptor, size, access=access), np.uint8)
    protection = mmap.PROT_READ | mmap.PROT_WRITE if writable else mmap.PROT_READ
    base = _mmap(None, size, protection, mmap.MAP_SHARED, descriptor, 0)
    if base <= 0:
        raise MemoryError(f"Cannot map {size:,} bytes: {os.strerror(ctypes.get_errno())}.")
    memory = raw_view(data=(base, not writable), shape=(size,), typestr="|u1")
    weakref.finalize(memory, _munmap, base, size).atexit = False
    return memory


def raw_view(**interface: Any) -> Array:
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))
