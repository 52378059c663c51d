"""The `trim` transform, which undoes padding that was stored."""

from typing import Literal

import numpy as np

from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core.protocols import Array, BuiltIn, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import (
    Fields,
    narrowed,
    numbers_of,
    numeric_fields,
    with_float32,
)


@register.transform("trim")
class Trim(BuiltIn):
    """Strips the padding from rows that were stored padded.

    Args:
        fields: Name them if other fields may end in `value`.
        value: What they were padded with.
        side: Where they were padded.
    """

    work = Work.LIGHT

    def __init__(
        self, fields: Fields = None, value: int | float = 0, side: Literal["end", "start"] = "end"
    ) -> None:
        self._fields, self._value, self._from_end = fields, value, side == "end"

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        trimmed, narrow = with_float32(columns, self._fields)
        for name, first in numeric_fields(trimmed, self._fields).items():
            if first.ndim == 0 and self._fields is not None:
                raise OptionError(f'fields: "{name}" holds single numbers, not rows.')
            if first.ndim and (self._fields is not None or first.dtype != bool):
                column = trimmed[name]
                blocks = (
                    [column]
                    if isinstance(column, np.ndarray)
                    else (row[None] for row in numbers_of(name, column))
                )
                trimmed[name] = [row for block in blocks for row in self._trimmed(block)]
        return narrowed(trimmed, narrow)

    def _trimmed(self, rows: Array) -> list[Array]:
        width = rows.shape[1]
        is_data = (rows != self._value).any(axis=tuple(range(2, rows.ndim)))
        is_data = is_data if self._from_end else is_data[:, ::-1]
        lengths = (is_data * np.arange(1, width + 1)).max(axis=1, initial=0).tolist()
        pairs = zip(rows, lengths, strict=True)
        return [row[:n] if self._from_end else row[width - n :] for row, n in pairs]
