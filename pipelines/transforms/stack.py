"""The `stack` transform: one array of many columns."""

import math
from contextlib import suppress
from functools import lru_cache
from itertools import chain
from typing import Any

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric, require_unmasked
from pipelines.core.errors import SampleError, listed, quoted, suggest
from pipelines.core.name_patterns import names_matching
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import as_names
from pipelines.transforms.fields import NumberType

_EXACT_IN_FLOAT32 = 2**24


@register.transform("stack")
class StackFields(BuiltIn):
    """Makes one array from many columns.

    ```yaml
    source: {type: csv, path: mnist_train.csv, types: {label: int64, "pixel*": uint8}}
    transforms:
      stack: {fields: "pixel*", into: image, shape: [28, 28, 1]}
    ```

    Give the table `types`: it reads many typed columns far faster than this converts their text.

    Args:
        fields: A name, a pattern such as `pixel*`, a range such as `pixel0..pixel783`, or a list of
            them. They hold numbers, text that spells numbers, or arrays of one shape.
        into: The new field. Its first axis is the columns, in their order.
        shape: Another shape for each sample's array.
        dtype: By default the columns' common type, with float32 for text. A value that does not fit
            makes a bad sample. Without `dtype`, so does text beyond 16,777,216 that float32 would
            round.
        keep: Keeps the columns too.
    """

    work = Work.LIGHT

    def __init__(
        self,
        fields: str | list[str],
        into: str = "data",
        shape: list[Positive] | None = None,
        dtype: NumberType | None = None,
        keep: bool = False,
    ) -> None:
        self._patterns, self.into, self._shape = tuple(as_names(fields)), into, shape
        self._dtype, self._keep = None if dtype is None else np.dtype(dtype), keep
        if not self._patterns:
            raise OptionError("fields is empty.\nGive names, or a pattern such as pixel*.")

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        names, others = _divided(self._patterns, tuple(columns))
        if self.into in others:
            raise OptionError(f'into: there is a field "{self.into}" already.\nGive another name.')
        stacked = self._stacked(names, [columns[name] for name in names])
        rest = columns if self._keep else {name: columns[name] for name in others}
        return rest | {self.into: self._shaped(stacked, names)}

    def types_after(self, types: dict[str, Any]) -> dict[str, Any]:
        return {name: kind for name, kind in types.items() if name != self.into}

    def _stacked(self, names: list[str], columns: list[Column]) -> Array:
        values = _all_at_once(columns, self._dtype)
        if values is None:
            parts = [_numbers(*each, self._dtype) for each in zip(names, columns, strict=True)]
            if len({part.shape for part in parts}) > 1:
                shapes = {part.shape[1:]: name for name, part in zip(names, parts, strict=True)}
                found = listed(f'"{name}" has {shape}' for shape, name in shapes.items())
                raise OptionError(f"fields differ in shape: {found}.\nStack those of one shape.")
            values = np.stack(parts)
        dtype = values.dtype if self._dtype is None else self._dtype
        return _exactly_as(dtype, values.swapaxes(0, 1), names)

    def _shaped(self, stacked: Array, names: list[str]) -> Array:
        if self._shape is None:
            return stacked
        if math.prod(self._shape) != (size := math.prod(stacked.shape[1:])):
            raise OptionError(
                f"shape: {self._shape} holds {math.prod(self._shape):,} values, but the fields "
                f"from {names[0]} to {names[-1]} have {size:,}.\nChange either shape or fields."
            )
        return stacked.reshape(len(stacked), *self._shape)


@lru_cache(64)
def _divided(patterns: tuple[str, ...], fields: tuple[str, ...]) -> tuple[list[str], list[str]]:
    """The fields that the patterns name, and the others."""
    names: dict[str, None] = {}
    for pattern in patterns:
        if not (matching := names_matching(pattern, fields)):
            raise OptionError(f'fields: "{pattern}" names no field. {suggest(pattern, fields, 8)}')
        names |= dict.fromkeys(matching)
    return list(names), [name for name in fields if name not in names]


def _all_at_once(columns: list[Any], dtype: np.dtype[Any] | None) -> Array | None:
    """A row for each column, if all are arrays or all are text that is plainly numbers."""
    kinds = set(map(type, columns))
    with suppress(TypeError, ValueError, OverflowError):
        if kinds == {np.ndarray} and is_numeric(values := np.array(columns)):
            return values
        if kinds == {list}:
            return _parsed(list(chain.from_iterable(columns)), dtype).reshape(len(columns), -1)
    return None


def _parsed(cells: list[Any], dtype: np.dtype[Any] | None) -> Array:
    """Raises TypeError unless all are text. That is float32 unless a type is given."""
    if "_" in "".join(cells):  # Python would read 2024_01 as 202401
        raise ValueError
    if dtype is not None and dtype.kind in "iu":
        with suppress(ValueError):  # 1.0 is a whole number too
            return np.array(list(map(int, cells)), dtype)
    values = np.array(list(map(float, cells)))
    if dtype is not None:
        return values
    with np.errstate(over="ignore"):
        narrow = values.astype(np.float32)
    if ((narrow != values) & (np.abs(values) > _EXACT_IN_FLOAT32)).any():
        raise OverflowError
    return narrow


def _numbers(name: str, column: Column, dtype: np.dtype[Any] | None) -> Array:
    require_unmasked(name, column)
    arrays: list[Array] = []
    for position, value in enumerate(column):
        array = as_numbers(value)
        if isinstance(value, str):
            with suppress(ValueError, OverflowError):
                array = _parsed([value], dtype).reshape(())
        if not is_numeric(array):
            raise SampleError(
                position,
                f'"{name}" is {"null" if value is None else quoted(str(value))}, which stack '
                f"cannot make a {dtype or 'float32'}.\nGive stack a dtype, leave the field out, "
                "fill its gaps with source.types and source.fill, or pass loader.on_error=skip.",
            )
        if arrays and array.shape != arrays[0].shape:
            raise SampleError(
                position,
                f'"{name}" has the shape {array.shape}, but {arrays[0].shape} in another sample.\n'
                "Put pad before stack.",
            )
        arrays.append(array)
    return np.stack(arrays)


def _exactly_as(dtype: np.dtype[Any], values: Array, names: list[str]) -> Array:
    """Only a float type may round. `values` has a row for each sample."""
    with np.errstate(all="ignore"):
        typed = values.astype(dtype, order="C")
    if np.can_cast(values.dtype, dtype):
        return typed
    is_changed = np.isinf(typed) != np.isinf(values) if dtype.kind == "f" else typed != values
    if is_changed.any():
        position, at, *_ = place = np.argwhere(is_changed)[0].tolist()
        raise SampleError(
            position,
            f'"{names[at]}" is {values[tuple(place)]}, which {dtype} cannot hold.\n'
            "Give stack another dtype.",
        )
    return typed
