"""Reads many columns of numbers in one call, without making a string of each cell."""

from typing import Any, NamedTuple

import numpy as np

from pipelines.core.protocols import Array
from pipelines.sources.tables.dialect import WHITESPACE, Dialect, split_columns

FEWEST_COLUMNS = 8

# With no other bytes, NumPy splits a row as we do.
_PLAIN = bytes(range(32, 127)).replace(b'"', b"") + b"\t"
# Before 2.3, it reads 1.5 as the integer 1.
_READS_INTEGERS_STRICTLY = np.lib.NumpyVersion(np.__version__) >= "2.3.0"


class NumberBlock(NamedTuple):
    dtype: np.dtype[Any]
    places: list[int]
    """Among the wanted columns."""


def split_with_numbers(
    rows: list[bytes], dialect: Dialect, wanted: list[int], blocks: list[NumberBlock]
) -> list[Any] | None:
    """As `split_columns`, but a block of plainly written numbers comes as arrays."""
    if not (blocks and rows) or dialect.max_columns or b"".join(rows).translate(None, _PLAIN):
        return split_columns(rows, dialect, wanted)
    columns: dict[int, Any] = {}
    for dtype, places in blocks:
        numbers = _numbers(rows, dialect, [wanted[at] for at in places], dtype)
        if numbers is not None:
            columns.update(zip(places, numbers, strict=True))
    if rest := [at for at in range(len(wanted)) if at not in columns]:
        cells = split_columns(rows, dialect, [wanted[at] for at in rest])
        if cells is None:
            return None
        columns.update(zip(rest, cells, strict=True))
    return [columns[at] for at in range(len(wanted))]


def _numbers(
    rows: list[bytes], dialect: Dialect, positions: list[int], dtype: np.dtype[Any]
) -> Array | None:
    """A row for each column, or None if some cell needs a closer look."""
    if dtype.kind != "f" and not _READS_INTEGERS_STRICTLY:
        return None
    delimiter = None if dialect.delimiter == WHITESPACE else dialect.delimiter
    lines = [row.decode() for row in rows]
    try:
        with np.errstate(over="ignore"):
            table = np.loadtxt(lines, dtype, None, delimiter, usecols=positions, ndmin=2)
    except ValueError:
        return None
    if len(table) != len(rows) or (dtype.kind == "f" and np.isinf(table).any()):
        return None
    return np.ascontiguousarray(table.T)
