"""How the rows of one file are written, and how they split into cells."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Quoting = Literal["auto", "csv", "none"]

QUOTED_CELL = r'"(?:[^"]++|"")*+"'


class Dialect(NamedTuple):
    delimiter: str
    newline: str
    """A line feed, which may follow a carriage return, or a carriage return alone."""
    quoted: bool
    width: int
    """The cells in a row. Those beyond the named columns are empty."""


def split_row(row: str, delimiter: str, quoted: bool) -> list[str]:
    """The cells of a row that is known to be well-formed."""
    if not quoted or '"' not in row:
        return row.split(delimiter)
    return unquoted(_cell_pattern(delimiter).findall(delimiter + row))


def unquoted(cells: list[str]) -> list[str]:
    # The comparisons ask whether a cell starts with a quote, faster than a slice or a method.
    if min(cells, default="#") >= "#":
        return cells
    return [cell[1:-1].replace('""', '"') if '"' <= cell < "#" else cell for cell in cells]


def split_columns(rows: list[bytes], dialect: Dialect, wanted: list[int]) -> list[list[str]] | None:
    """The wanted columns of well-formed rows, or None if the rows are not as wide as they were."""
    delimiter, _, quoted, width = dialect
    cells = delimiter.encode().join(rows).decode().split(delimiter)
    if len(cells) == len(rows) * width:  # then no delimiter stands inside quotes
        return [unquoted(cells[at::width]) if quoted else cells[at::width] for at in wanted]
    table = [split_row(row.decode(), delimiter, quoted) for row in rows]
    if any(len(row) != width for row in table):
        return None
    return [[row[at] for row in table] for at in wanted]


@lru_cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    return re.compile(f"{mark}({QUOTED_CELL}|[^{mark}]*+)")
