"""Large arrays in memory that earlier batches have finished with.

The allocator gives such memory back to the system, and faulting it in again takes twice as long
as filling it.
"""

import math
import weakref
from collections import deque
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.core.protocols import Array

LARGE_BYTES = 1 << 20
_CACHE_LINE = 64
_spare: deque[Array] = deque(maxlen=16)


def empty(shape: tuple[int, ...], dtype: Any) -> Array:
    """As `np.empty`. The memory is used again only when no view or tensor of it is left."""
    size = math.prod(shape) * np.dtype(dtype).itemsize
    if size < LARGE_BYTES:
        return np.empty(shape, dtype)
    memory = _take(size)
    # Through a memoryview, so that views of this array refer to it and not to `memory`.
    lease = np.frombuffer(memory.data, np.uint8, size)
    weakref.finalize(lease, _spare.append, memory).atexit = False
    array: Array = lease.view(dtype).reshape(shape)
    return array


def release() -> None:
    _spare.clear()


def _take(size: int) -> Array:
    with suppress(IndexError):  # another thread took the last one
        for _ in range(len(_spare)):
            memory = _spare.pop()
            if size <= len(memory) < 2 * size:
                return memory
            _spare.appendleft(memory)
    memory = np.empty(size + _CACHE_LINE, np.uint8)
    return memory[-memory.ctypes.data % _CACHE_LINE :]
