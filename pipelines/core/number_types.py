"""Brings numbers to one type without changing any of them.

NumPy joins int64 with uint64, or with any float, as float64, which rounds 64-bit ids.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array

EXACT_IN_A_FLOAT = 2**53


def exact_array(values: Any) -> Array:
    """As `np.asarray`, but of objects where no number type holds all the values."""
    array = np.asarray(values)
    if array.dtype != np.float64 or not isinstance(values, list | tuple):
        return array
    if not ((np.abs(array) >= EXACT_IN_A_FLOAT) & np.isfinite(array)).any():
        return array
    objects = np.array(values, object)
    whole = [int(each) for each in objects.flat if isinstance(each, int | np.integer)]
    if len(whole) == array.size and min(whole) >= 0:
        return np.array(whole, np.uint64).reshape(array.shape)
    is_exact = len(whole) < array.size and all(float(each) == each for each in whole)
    return array if is_exact else objects


def wider_type(*dtypes: np.dtype[Any]) -> np.dtype[Any]:
    """As `np.result_type`, but whole numbers stay whole."""
    dtype = np.result_type(*dtypes).newbyteorder("=")
    are_whole = all(each.kind in "biu" for each in dtypes)
    return np.dtype(np.uint64) if are_whole and dtype.kind == "f" else dtype


def common_type(name: str, arrays: Sequence[Array]) -> np.dtype[Any]:
    """The type in which a field's arrays can be joined."""
    # An empty Python list counts as float64, and must not decide the type.
    dtypes = {array.dtype for array in arrays if array.size} or {arrays[0].dtype}
    dtype = wider_type(*dtypes)
    if len(dtypes) > 1:
        for position, array in enumerate(arrays):
            require_exact(name, array, dtype, position)
    return dtype


def widened(name: str, array: Array, dtype: np.dtype[Any], position: int) -> Array:
    """In a type that holds both its own and `dtype`."""
    wider = wider_type(array.dtype, dtype) if array.size else dtype
    require_exact(name, array, wider, position)
    return array.astype(wider, copy=False)


def require_exact(name: str, array: Array, dtype: np.dtype[Any], position: int) -> None:
    """`dtype` is a `wider_type` of the array's."""
    if array.dtype.kind not in "iu" or array.dtype == dtype or not array.size:
        return
    least, most = int(array.min()), int(array.max())
    is_rounded = dtype.kind in "fc" and max(most, -least) > EXACT_IN_A_FLOAT
    if is_rounded or (dtype.kind == "u" and least < 0):
        raise SampleError(
            position,
            f'"{name}" holds {most if is_rounded and most > -least else least}, and no type keeps '
            f"that beside the {dtype} of other samples.\nGive the field one type in all samples.",
        )
