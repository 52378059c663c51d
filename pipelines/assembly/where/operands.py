"""One side of an operator, for many samples. Its cells become numbers where they meet one."""

import math
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date, time
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.errors import ConfigError, SampleError, quoted
from pipelines.core.number_types import EXACT_IN_A_FLOAT
from pipelines.core.protocols import Array, Column, Indices

_NULL_WORDS = {"", "na", "n/a", "null", "none"}
_TRUTHS = dict.fromkeys(["true", "t", "yes", "y"], 1) | dict.fromkeys(["false", "f", "no", "n"], 0)
_PLAIN_TYPES = {str, int, float, bool, type(None)}


@dataclass(frozen=True)
class Operand:
    name: str
    """For messages."""
    cells: pd.Series
    """Its index is each sample's position in the batch."""
    holds_dates: bool = False
    """They are kept as text of one form, which sorts as they do."""

    @classmethod
    def of(cls, name: str, column: Column, rows: Indices) -> "Operand":
        if isinstance(column, list) and column and isinstance(column[0], np.floating):
            with suppress(ValueError):  # so that float32 stays what it is
                column = as_numbers(column)
        if type(column) is np.ndarray and is_numeric(column) and column.size == len(column):
            flat = column.reshape(-1)
            dtype = np.float32 if flat.dtype.name == "float16" else flat.dtype.newbyteorder("=")
            return cls(name, pd.Series(flat.astype(dtype), rows))
        kinds = set(map(type, column))
        is_plain = kinds <= _PLAIN_TYPES
        cells = np.fromiter(column if is_plain else map(_plain, column), object, len(column))
        holds_dates = any(issubclass(kind, date | np.datetime64) for kind in kinds)
        return cls(name, pd.Series(cells, rows, object), holds_dates)

    @classmethod
    def constant(cls, value: Any, rows: Indices) -> "Operand":
        is_small = isinstance(value, int | float) and abs(value) < EXACT_IN_A_FLOAT
        cells = np.full(len(rows), value, float if is_small else object)
        return cls(repr(value), pd.Series(cells, rows, cells.dtype))

    @property
    def rows(self) -> Indices:
        rows: Indices = self.cells.index.to_numpy()
        return rows

    def spelling_of(self, constant: Any) -> Any:
        """A constant in the form of these cells."""
        if not (self.holds_dates and isinstance(constant, str)):
            return constant
        try:
            return _date_as_text(constant)
        except ValueError:
            raise ConfigError(
                f'subset.where: "{self.name}" holds dates, and {quoted(constant)} is none.\n'
                "Write one such as '2020-01-31' or '2020-01-31 23:59'."
            ) from None

    def __getitem__(self, chosen: Array) -> "Operand":
        return self if chosen.all() else replace(self, cells=self.cells[chosen])

    @cached_property
    def _kind(self) -> str:
        return str(pd.api.types.infer_dtype(self.cells.to_numpy(), skipna=False))

    @cached_property
    def is_text(self) -> Array:
        if self.cells.dtype != object:
            return np.zeros(len(self.cells), bool)
        if self._kind == "string":
            return np.ones(len(self.cells), bool)
        return np.array([type(cell) is str for cell in self.cells.to_numpy()], bool)

    @cached_property
    def is_null(self) -> Array:
        """An empty cell is a table's null."""
        cells = self.cells.to_numpy()
        is_null: Array = np.zeros(len(cells), bool) if self._kind == "string" else pd.isna(cells)
        is_null[self.is_text] = cells[self.is_text] == ""
        return is_null

    def numbers(self, truths: bool = False, lenient: bool = False) -> Array:
        """Floats with NaN for null, or Python's numbers where a float would round some.

        With `truths`, words such as "true" count too. If `lenient`, other text is null.
        """
        cells: Array = self.cells.to_numpy()
        if cells.dtype.kind == "f":
            return cells
        kind = self._kind
        # Python would read 2024_01 as 202401.
        if kind in ("integer", "floating", "boolean") or (
            kind == "string" and "_" not in "".join(cells)
        ):
            with suppress(ValueError, OverflowError):
                floats = cells.astype(np.float64)
                if not (np.abs(floats) >= EXACT_IN_A_FLOAT).any():
                    return floats
        numbers = [number_in(cell, truths) for cell in cells.tolist()]
        if None in numbers and not lenient:
            raise self._no_number(numbers.index(None))
        numbers = [math.nan if each is None else each for each in numbers]
        is_large = any(abs(each or 0) >= EXACT_IN_A_FLOAT for each in numbers)
        return np.array(numbers, object if is_large else np.float64)

    def _no_number(self, at: int) -> SampleError:
        cell, name = self.cells.iloc[at], self.name
        if isinstance(cell, str):
            cause = f'"{name}" is {quoted(cell)}, which is no number'
            fix = f"Compare it with text in quotes, begin with {name} != {cell[:60]!r} and ..."
        else:
            kind = "a record" if isinstance(cell, Mapping) else "no single number"
            cause = f'"{name}" holds {kind}'
            fix = f"Use len({name}), a part such as {name}[0], or 3 in {name}"
        return SampleError(
            int(self.rows[at]), f"subset.where: {cause}.\n{fix}, or pass loader.on_error=skip."
        )


def number_in(cell: Any, truths: bool = False) -> int | float | None:
    """NaN for a null, and None for what is no number."""
    if isinstance(cell, list | np.ndarray) and len(cell) == 1:
        cell = _plain(cell[0])
    if cell is None or isinstance(cell, int | float):
        return math.nan if cell is None else cell
    if not isinstance(cell, str) or "_" in cell:
        return None
    word = cell.strip().lower()
    if word in _NULL_WORDS:
        return math.nan
    for read in (int, float):
        with suppress(ValueError):
            return read(word)
    return _TRUTHS.get(word) if truths else None


def _date_as_text(value: Any) -> str:
    moment = pd.Timestamp(value)
    in_utc = moment.tz_convert(None) if moment.tzinfo else moment
    return str(in_utc.isoformat(timespec="nanoseconds"))


def _plain(value: Any) -> Any:
    if isinstance(value, date | np.datetime64):
        return None if pd.isna(value) else _date_as_text(value)
    if isinstance(value, time):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    if isinstance(value, Decimal):
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, list | tuple):
        return list(value)
    value = value if isinstance(value, np.generic) else as_numbers(value)
    if isinstance(value, np.generic | np.ndarray) and not value.shape:
        return None if np.ma.is_masked(value) else value.item()
    return value
