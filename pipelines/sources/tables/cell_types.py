"""Turns the text of cells into numbers."""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Literal

import numpy as np

from pipelines.core.protocols import Array

TypeName = Literal[
    "str", "bool", "int", "float", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
    "uint64", "float16", "float32", "float64",
]  # fmt: skip

_TRUTHS = dict.fromkeys(["true", "t", "yes", "y", "1"], True)
_TRUTHS |= dict.fromkeys(["false", "f", "no", "n", "0"], False)
_DECIMAL_COMMA = re.compile(r"[-+]?(\d*|\d{1,3}(\.\d{3})+),\d+([eE][-+]?\d+)?")
_THOUSANDS_POINT = re.compile(r"[-+]?[1-9]\d{0,2}\.\d{3}")
_UNREADABLE = (ValueError, ArithmeticError, KeyError)


class UnreadableCell(Exception):
    def __init__(self, position: int) -> None:
        super().__init__(position)
        self.position = position


class Converter:
    """Reads cells as one type. `fill` stands in for those that are empty or unreadable."""

    def __init__(self, type_name: TypeName, fill: float | None = None) -> None:
        self.dtype = np.dtype({"int": "int64", "float": "float64"}.get(type_name, type_name))
        self._fill = None
        if fill is not None:
            self._fill = self.convert([str(fill)], decimal_comma=False)[0]

    def convert(self, cells: list[str], decimal_comma: bool) -> Array:
        plain: Callable[[str], float] = float if self.dtype.kind == "f" else int
        with np.errstate(over="raise"):
            # Python would read 2024_01 as 202401.
            if self.dtype.kind != "b" and "_" not in "".join(cells):
                with suppress(*_UNREADABLE):
                    values = np.array(list(map(plain, cells)), self.dtype)
                    if plain is int or not np.isinf(values).any():
                        return values
            values = np.empty(len(cells), self.dtype)
            for position, cell in enumerate(cells):
                try:
                    values[position] = self._read(cell.strip(), decimal_comma)
                except _UNREADABLE:
                    if self._fill is None:
                        raise UnreadableCell(position) from None
                    values[position] = self._fill
        return values

    def _read(self, cell: str, decimal_comma: bool) -> float:
        if self.dtype.kind == "b":
            return _TRUTHS[cell.lower()]
        cell = cell.replace("\N{MINUS SIGN}", "-")
        # Among decimal commas, the whole number 1.000 may be a thousand.
        doubtful = decimal_comma and self.dtype.kind != "f" and _THOUSANDS_POINT.fullmatch(cell)
        if "_" in cell or doubtful:
            raise ValueError(cell)
        if decimal_comma and _DECIMAL_COMMA.fullmatch(cell):
            cell = cell.replace(".", "").replace(",", ".")
        if self.dtype.kind == "f":
            if math.isinf(value := float(cell)) and "inf" not in cell.lower():  # such as 1e999
                raise OverflowError(cell)
            return value
        exact = Decimal(cell)
        if exact.adjusted() > 20 or exact != int(exact):
            raise ValueError(cell)
        return int(exact)
