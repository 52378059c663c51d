"""Types that no tensor can hold: raw bytes, as ml_dtypes saves bfloat16, and long doubles."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, Column

ReadAs: TypeAlias = Literal["bfloat16", "bytes", "float64", "stored"]

_MEANINGS = {
    "bfloat16": "source.read_as=bfloat16 if ml_dtypes saved them, which gives float32",
    "bytes": "source.read_as=bytes for their bytes",
    "float64": "source.read_as=float64 to round them",
    "stored": "source.read_as=stored if a transform of yours converts them",
}


def needs_converting(dtype: np.dtype[Any], read_as: ReadAs | None, path: str) -> bool:
    """Refuses an odd type, or a member of one, unless `read_as` says what to make of it."""
    odd = [(part, choices) for part in _parts(dtype) if (choices := _choices(part))]
    for part, choices in odd:
        if read_as not in choices:
            what = f"raw values of {part.itemsize} bytes" if part.kind == "V" else "long doubles"
            fixes = ", or ".join(_MEANINGS[choice] for choice in choices)
            raise DataError(
                f"{path} holds {what} ({part.str}), which no tensor can hold.\n"
                f"Save them as another type, or pass {fixes}."
            )
    return bool(odd) and read_as != "stored"


def converted(column: Column, read_as: ReadAs | None) -> Column:
    if isinstance(column, list):
        return [_converted(np.asarray(value), read_as) for value in column]
    values: Column = _converted(column, read_as)
    return values


def _converted(array: Array, read_as: ReadAs | None) -> Any:
    if not _choices(array.dtype):
        return array
    if read_as == "bytes":
        return array.tolist()
    if read_as == "bfloat16":  # it is the upper half of a float32
        return (array.view("<u2").astype(np.uint32) << np.uint32(16)).view(np.float32)
    return array.astype(np.complex128 if array.dtype.kind == "c" else np.float64)


def _parts(dtype: np.dtype[Any]) -> Iterator[np.dtype[Any]]:
    if dtype.names is None:
        yield dtype
    for name in dtype.names or ():
        yield from _parts(dtype[name].base)


def _choices(dtype: np.dtype[Any]) -> tuple[str, ...]:
    if dtype.kind == "V" and dtype.names is None:
        return ("bfloat16", "bytes", "stored") if dtype.itemsize == 2 else ("bytes", "stored")
    is_long = dtype.itemsize > {"f": 8, "c": 16}.get(dtype.kind, dtype.itemsize)
    return ("float64", "stored") if is_long else ()
