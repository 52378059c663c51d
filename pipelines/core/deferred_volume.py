"""An array in a file, of which a crop reads only its patch."""

import math
from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from pipelines.core.protocols import Array, Indices

Patch: TypeAlias = tuple[slice, ...]
"""A start and a stop for each axis."""

_PAGE_BYTES = 4096


class DeferredVolume:
    """Stands for an array of three or four axes, of which a crop reads only its patch.

    `read(patch)` gets a slice for each axis, and gives that part.
    """

    def __init__(self, shape: tuple[int, ...], read: Callable[[Patch], Array]) -> None:
        self.shape, self.read = tuple(shape), read

    def realise(self) -> Array:
        return self.read(tuple(slice(0, side) for side in self.shape))


def stored_volume(
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    fortran: bool,
    gather: Callable[[Indices, int], Array],
) -> DeferredVolume:
    """Of values that lie end to end. `gather(offsets, length)` gives a row of bytes for each."""

    def read(patch: Patch) -> Array:
        if fortran:
            return _read(shape[::-1], dtype, gather, patch[::-1]).T
        return _read(shape, dtype, gather, patch)

    return DeferredVolume(shape, read)


def _read(
    shape: tuple[int, ...],
    dtype: np.dtype[np.generic],
    gather: Callable[[Indices, int], Array],
    patch: Patch,
) -> Array:
    strides = [math.prod(shape[axis + 1 :]) * dtype.itemsize for axis in range(len(shape))]
    sides = [each.stop - each.start for each in patch]
    if not all(sides):
        return np.empty(sides, dtype.newbyteorder("="))
    # Each read is a run along this axis. Less than a page of the inner axes costs as much as all.
    axis = next(
        at
        for at, stride in enumerate(strides)
        if stride <= _PAGE_BYTES or tuple(sides[at + 1 :]) == shape[at + 1 :]
    )
    offsets = np.array(patch[axis].start * strides[axis])
    for part, stride in zip(patch[:axis], strides, strict=False):
        offsets = offsets[..., None] + np.arange(part.start, part.stop) * stride
    raw = gather(offsets.ravel(), sides[axis] * strides[axis])
    runs: Array = np.ndarray((*sides[: axis + 1], *shape[axis + 1 :]), dtype, raw)
    inner = (slice(None),) * (axis + 1) + patch[axis + 1 :]
    return np.require(runs[inner], dtype.newbyteorder("="), ["C", "W"])
