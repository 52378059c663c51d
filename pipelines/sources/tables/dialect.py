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
    return [cell[1:-1].replace('""', '"') if cell[:1] == '"' else cell for cell in cells]


def split_columns(rows: list[str], dialect: Dialect, wanted: list[int]) -> list[list[str]] | None:
    """The wanted columns of well-formed rows, or None if the rows are not as wide as they were."""
    delimiter, _, quoted, width = dialect
    cells = [row.split(delimiter) for row in rows]
    if sum(map(len, cells)) == len(rows) * width:  # then no delimiter stands inside quotes
        columns = [[row[at] for row in cells] for at in wanted]
        return [unquoted(column) for column in columns] if quoted else columns
    cells = [split_row(row, delimiter, quoted) for row in rows]
    if any(len(row) != width for row in cells):
        return None
    return [[row[at] for row in cells] for at in wanted]


@lru_cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    return re.compile(f"{mark}({QUOTED_CELL}|[^{mark}]*+)")
