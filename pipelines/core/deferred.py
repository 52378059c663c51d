"""Values that stand for an array which is not made yet, such as a picture that is not decoded.

A transform that knows the kind notes its edit on the value. The array is made when something else
needs it, and so at its final size, or never if the field is dropped.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from typing import Any, Protocol, TypeAlias

import numpy as np

from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError, DataError, SampleError, describe
from pipelines.core.protocols import Array, Column, Columns

Kinds: TypeAlias = tuple[type, ...]


class Deferred(Protocol):
    @property
    def shape(self) -> tuple[int, ...]:
        """That of the array, with all pending edits."""

    def realise(self) -> Array:
        """Makes the array and applies the pending edits."""


@lru_cache(256)
def _is_deferred_kind(kind: type) -> bool:
    return callable(getattr(kind, "realise", None))


def is_deferred(value: object) -> bool:
    kind: type = type(value)
    return _is_deferred_kind(kind) and hasattr(value, "shape")


def kinds_taken_by(transform: object, name: str) -> Kinds:
    """The deferred values that a transform wants as they are."""
    taken: Any = getattr(transform, "takes_deferred", False)
    if isinstance(taken, bool):
        return (object,) if taken else ()
    kinds = taken if isinstance(taken, tuple) else (taken,)
    if not all(isinstance(each, type) for each in kinds):
        raise ConfigError(
            f'takes_deferred of the transform "{name}" is {taken!r}.\n'
            "Set it to a class, a tuple of classes, or True."
        )
    return kinds


def holds_deferred(column: Column, keep: Kinds = ()) -> bool:
    """Whether it may have a deferred value that is not of the kinds to `keep`."""
    if not isinstance(column, list) or not column or type(column[0]) is str:
        return False
    for kind in set(map(type, column)):
        if _is_deferred_kind(kind) and not issubclass(kind, keep):
            return True
    return False


def realised(columns: Columns, keep: Kinds = ()) -> Columns:
    """The same columns with an array for each deferred value, except the kinds to `keep`."""
    return {
        name: _realised_column(name, column, keep) if holds_deferred(column, keep) else column
        for name, column in columns.items()
    }


def _realised_column(name: str, column: Column, keep: Kinds) -> list[Any]:
    values = list(column)
    for position, value in enumerate(values):
        if is_deferred(value) and not isinstance(value, keep):
            array = array_of(value, name, position)
            values[position] = array if array.flags.writeable else array.copy(order="K")
    return values


@contextmanager
def realising(value: Deferred, name: str, position: int) -> Iterator[None]:
    """Makes a failure that of the sample."""
    try:
        yield
    except (ConfigError, MemoryError, SampleError):
        raise
    except DataError as error:
        if isinstance(value, DeferredImage):  # which names its file or its sample
            raise
        raise SampleError(position, str(error)) from error
    except Exception as error:
        cause = f'the {type(value).__name__} in "{name}" cannot be realised: {describe(error)}'
        raise SampleError(position, cause) from error


def array_of(value: Deferred, name: str, position: int) -> Array:
    """It may be read-only."""
    with realising(value, name, position):
        array, shape = value.realise(), tuple(value.shape)
    if not isinstance(array, np.ndarray):
        raise ConfigError(
            f"{type(value).__name__}.realise returned {type(array).__name__}.\n"
            "Return a NumPy array."
        )
    if array.shape != shape:
        raise SampleError(
            position,
            f'the {type(value).__name__} in "{name}" gave the shape {array.shape}, not {shape}.\n'
            "Check that its file is whole, and that its `shape` includes its edits.",
        )
    return array
