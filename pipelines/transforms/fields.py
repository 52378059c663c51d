"""Transforms that choose fields and change their types."""

from typing import Any, Literal

import numpy as np

from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core.columns import owned
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array, BuiltIn, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import (
    Fields,
    as_names,
    in_form_of,
    named_fields,
    numbers_of,
    numeric_fields,
    with_float32,
)

NumberType = Literal[
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64", "float16",
    "float32", "float64",
]  # fmt: skip


@register.transform("select")
class Select(BuiltIn):
    """Keeps only some fields, and renames or copies them.

    Args:
        fields: Those to keep. `{old: new}` renames one, and `{old: [new, other]}` copies it.
    """

    work = Work.LIGHT
    takes_deferred = True

    def __init__(self, fields: str | list[str] | dict[str, str | list[str]]) -> None:
        given = fields if isinstance(fields, dict) else {name: name for name in as_names(fields)}
        pairs = [(new, old) for old, names in given.items() for new in as_names(names)]
        self.old_names = dict(pairs)
        if len(self.old_names) < len(pairs):
            raise OptionError("fields gives two fields the same name.\nMake the new names differ.")

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        found = named_fields(columns, self.old_names.values())
        selected, taken = {}, set[str]()
        for new, old in zip(self.old_names, found, strict=True):
            selected[new] = owned(columns[old]) if old in taken else columns[old]
            taken.add(old)
        return selected

    def types_after(self, types: dict[str, Any]) -> dict[str, Any]:
        return {new: types[old] for new, old in self.old_names.items() if old in types}


@register.transform("cast")
class Cast(BuiltIn):
    """Changes the type of numbers. A value that does not fit is an error.

    Args:
        dtype: The new type.
        fields: By default all numbers but booleans.
    """

    work = Work.LIGHT

    def __init__(self, dtype: NumberType, fields: Fields = None) -> None:
        self._dtype, self._fields = np.dtype(dtype), fields

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        columns, _ = with_float32(columns, self._fields)
        cast = dict(columns)
        for name, first in numeric_fields(columns, self._fields).items():
            if self._fields is None and first.dtype == bool:
                continue
            column = columns[name]
            if isinstance(column, list) or not self._fits(column):
                arrays = enumerate(numbers_of(name, column))
                cast[name] = in_form_of(column, [self._checked(name, *each) for each in arrays])
            else:
                cast[name] = column.astype(self._dtype, copy=False)
        return cast

    def _checked(self, name: str, position: int, values: Array) -> Array:
        if not self._fits(values):
            raise SampleError(
                position,
                f'"{name}" runs from {values.min()} to {values.max()}, which {self._dtype} cannot '
                "hold.\nCast to a wider type.",
            )
        return values.astype(self._dtype)

    def _fits(self, values: Array) -> bool:
        if self._dtype.kind == "b" or not values.size or np.can_cast(values.dtype, self._dtype):
            return True
        if self._dtype.kind == "f":
            largest = np.abs(values, dtype=np.float64).max(where=np.isfinite(values), initial=0)
            return bool(largest <= float(np.finfo(self._dtype).max))
        limits = np.iinfo(self._dtype)
        return bool(limits.min - 1 < values.min().item() and values.max().item() < limits.max + 1)
