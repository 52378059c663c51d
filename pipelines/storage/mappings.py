"""Maps many files and copies rows out of all of them in one NumPy call.

All the address arithmetic of the package is here. Python's own `mmap` keeps a descriptor for
each mapping and so stops at the open-file limit; the C library's keeps none.
"""

import ctypes
import mmap
import os
import threading
import weakref
from types import SimpleNamespace
from typing import Any

import numpy as np

from pipelines import buffers
from pipelines.protocols import Array, Indices
from pipelines.storage.files import Files

_libc = ctypes.CDLL(None, use_errno=True)
_libc.mmap.restype = ctypes.c_ssize_t
_libc.mmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t, *[ctypes.c_int] * 3, ctypes.c_int64]
_libc.madvise.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
_libc.munmap.argtypes = [ctypes.c_void_p, ctypes.c_size_t]

_UNTRIED, _REFUSED = 0, -1
_SMALLEST_PIECE = 128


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


class Mappings:
    """The mappings of a set of files, each made at its first use."""

    def __init__(self, files: Files, scattered: bool) -> None:
        self._files, self._scattered = files, scattered
        self._bases = np.full(len(files), _UNTRIED, np.int64)
        # Not at exit, when other threads may still be reading.
        weakref.finalize(self, _unmap, self._bases, files.sizes).atexit = False

    def __reduce__(self) -> tuple[Any, ...]:
        return Mappings, (self._files, self._scattered)  # addresses mean nothing in another process

    def gather(self, numbers: Indices, offsets: Indices, length: int) -> tuple[Array, Indices]:
        """The rows as bytes, and which of them are left unfilled because their file is unmapped."""
        if _lowest(np.minimum(offsets, self._files.sizes[numbers] - offsets - length)) < 0:
            raise IndexError("A row lies outside its file.")
        bases = self._bases[numbers]
        if _lowest(bases) > 0:
            return _copy(bases + offsets, length), numbers[:0]
        bases = self._bases_of(numbers)
        mapped = bases > 0
        if mapped.all():
            return _copy(bases + offsets, length), numbers[:0]
        rows = buffers.empty((len(numbers), length), np.uint8)
        if mapped.any():
            rows[mapped] = _copy((bases + offsets)[mapped], length)
        return rows, np.flatnonzero(~mapped)

    def announce(self, spans: Indices) -> Indices:
        """Has the system start fetching the spans of mapped files, and returns the others."""
        bases = self._bases_of(spans[:, 0])
        starts = spans[:, 1] // mmap.PAGESIZE * mmap.PAGESIZE
        lengths = np.minimum(spans[:, 2], self._files.sizes[spans[:, 0]]) - starts
        for address, length in np.stack([bases + starts, lengths], axis=1)[bases > 0].tolist():
            _libc.madvise(address, length, mmap.MADV_WILLNEED)
        unmapped: Indices = spans[bases <= 0]
        return unmapped

    def _bases_of(self, numbers: Indices) -> Indices:
        for number in numbers[self._bases[numbers] == _UNTRIED].tolist():
            self._map(number)
        return self._bases[numbers]

    def _map(self, number: int) -> None:
        size = self._files.sizes.item(number)
        with BUDGET.lock:
            if self._bases[number] != _UNTRIED:
                return
            base = _REFUSED
            if BUDGET.mappings > 0 and BUDGET.bytes >= size:
                descriptor = self._files.open(number)
                base = _libc.mmap(None, size, mmap.PROT_READ, mmap.MAP_SHARED, descriptor, 0)
                os.close(descriptor)
            if base > 0:
                if self._scattered:  # or a miss reads hundreds of KiB around its row
                    _libc.madvise(base, size, mmap.MADV_RANDOM)
                BUDGET.mappings -= 1
                BUDGET.bytes -= size
            self._bases[number] = max(base, _REFUSED)


def _copy(addresses: Indices, length: int) -> Array:
    """The views made here span unmapped memory: they may be indexed, never copied or printed."""
    low = _lowest(addresses)
    distances = addresses - low
    reach = distances.item(distances.argmax())
    # The largest power of two that divides the length and all distances.
    bits = int(np.bitwise_or.reduce(distances)) | length
    piece = bits & -bits
    if piece < _SMALLEST_PIECE:  # item n of this view is the row that starts at its n-th byte
        view = _view(data=(low, True), shape=(reach + 1,), strides=(1,), typestr=f"|V{length}")
        return view[distances].view(np.uint8).reshape(len(addresses), length)
    # Memory is then a plain table of pieces, and `take` releases the GIL and fills our buffer.
    view = _view(data=(low, True), shape=((reach + length) // piece, piece), typestr="|u1")
    pieces = distances // piece
    if piece < length:
        pieces = (pieces[:, None] + np.arange(length // piece)).ravel()
    rows = buffers.empty((len(pieces), piece), np.uint8)
    view.take(pieces, axis=0, out=rows, mode="clip")  # "raise" would copy twice
    return rows.reshape(len(addresses), length)


def _lowest(values: Indices) -> int:
    return values.item(values.argmin())  # three times as fast as min() on a batch


def map_memory(descriptor: int, size: int) -> Array:
    """A whole file as writable bytes, mapped for as long as any view of them lives."""
    access = mmap.PROT_READ | mmap.PROT_WRITE
    base = _libc.mmap(None, size, access, mmap.MAP_SHARED, descriptor, 0)
    if base <= 0:
        raise MemoryError(f"Cannot map {size:,} bytes: {os.strerror(ctypes.get_errno())}.")
    memory = _view(data=(base, False), shape=(size,), typestr="|u1")
    weakref.finalize(memory, _libc.munmap, base, size).atexit = False
    return memory


def _view(**interface: Any) -> Array:
    return np.asarray(SimpleNamespace(__array_interface__={**interface, "version": 3}))


def _unmap(bases: Indices, sizes: Indices) -> None:
    with BUDGET.lock:
        for base, size in zip(bases[bases > 0].tolist(), sizes[bases > 0].tolist(), strict=True):
            _libc.munmap(base, size)
            BUDGET.mappings += 1
            BUDGET.bytes += size
