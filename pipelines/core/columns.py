"""Moves between a batch as columns and a batch as samples."""

import hashlib
import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from pipelines.core.declared import Declared
from pipelines.core.deferred import is_deferred
from pipelines.core.errors import SampleError, listed
from pipelines.core.number_types import exact_array
from pipelines.core.protocols import Array, Column, Columns, Indices, Sample

_IMMUTABLE = {str, bytes, int, float, bool, type(None)}
_LEFT_ALONE = np.ndarray, str, bytes, type(None), Mapping


def to_samples(columns: Columns, count: int) -> list[Sample]:
    return [{name: column[at] for name, column in columns.items()} for at in range(count)]


def to_columns(samples: list[Sample]) -> Columns:
    for position, sample in enumerate(samples):
        if sample.keys() != samples[0].keys():
            raise SampleError(
                position,
                f"it has the fields {listed(sample)}, but another has {listed(samples[0])}.\n"
                "Give every sample the same fields.",
            )
    return {name: [sample[name] for sample in samples] for name in samples[0]} if samples else {}


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_numbers(value: Any) -> Any:
    """An array for a number, tensor, picture or list of numbers. Anything else is left alone."""
    if isinstance(value, _LEFT_ALONE) or is_deferred(value):
        return value
    try:
        if is_tensor(value):
            return value.detach().cpu().numpy()
        array = np.array(value) if isinstance(value, Image.Image) else exact_array(value)
    except (TypeError, ValueError):  # ragged lists, and tensor types that NumPy lacks
        return value
    return array if is_numeric(array) else value


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"


def require_unmasked(name: str, column: Column) -> None:
    """A tensor has no mask, so it would hold whatever lies under one."""
    kinds = {type(column)} if isinstance(column, np.ndarray) else set(map(type, column))
    if any(issubclass(kind, np.ma.MaskedArray) for kind in kinds):
        for position, value in enumerate(column):
            if np.ma.is_masked(value):
                raise SampleError(
                    position,
                    f'"{name}" has masked values, which a tensor cannot show.\n'
                    "Replace them with the array's filled(), and give its mask as another field.",
                )


def taken(column: Column, rows: Indices) -> Column:
    return column[rows] if isinstance(column, np.ndarray) else [column[at] for at in rows.tolist()]


def merged(parts: list[Column], order: Indices) -> Column:
    """The parts of a column laid end to end, then taken in this order."""
    if all(type(part) is np.ndarray for part in parts) and _are_alike(parts):
        return np.concatenate(parts)[order]
    values = [value for part in parts for value in part]
    return [values[at] for at in order.tolist()]


def _are_alike(arrays: list[Any]) -> bool:
    return len({(array.shape[1:], array.dtype.kind) for array in arrays}) == 1


def digest(value: Any) -> str:
    """Names a value by its contents. Saved states rely on it, so it must never change.

    An object that is no number, text or container counts by its type alone.
    """
    if isinstance(value, Mapping):
        value = [f"{name}={digest(item)}" for name, item in value.items()]
    elif isinstance(value, list | tuple):
        value = [digest(item) for item in value]
    elif is_numeric(numbers := as_numbers(value)):
        value = np.asarray(numbers).astype(numbers.dtype.newbyteorder("<")).tobytes()
    elif isinstance(numbers, np.ndarray):
        return digest(numbers.tolist())
    elif not isinstance(value, str | bytes):
        value = type(value).__name__
    return hashlib.sha256(value if type(value) is bytes else ascii(value).encode()).hexdigest()


def owned(column: Any) -> Column:
    """A copy, since other people's code may give its own memory, which batches must not share."""
    column = as_numbers(column) if is_tensor(column) else column
    if isinstance(column, np.ndarray) and column.dtype != object:
        return _copy_of(column)
    values = list(column)
    return values if set(map(type, values)) <= _IMMUTABLE else list(map(copied, values))


def copied(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return _copy_of(value)
    if type(value) is dict:
        return {name: copied(item) for name, item in value.items()}
    if type(value) is tuple:
        return tuple(map(copied, value))
    if type(value) is list:
        return value.copy()
    return value.clone() if is_tensor(value) else value


def _copy_of(array: Array) -> Array:
    return np.array(array, subok=isinstance(array, np.ma.MaskedArray | Declared))
