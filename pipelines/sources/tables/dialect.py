"""How the rows of one file are written, and how they split into cells."""

import re
from functools import lru_cache
from typing import Literal, NamedTuple

Quoting = Literal["auto", "csv", "none"]

QUOTED_CELL = r'"(?:[^"]++|"")*+"'
WHITESPACE = " \t\r"
"""As a delimiter: any run of these characters, except at the ends of a line."""

_BLANKS = re.compile(f"[{WHITESPACE}]+")
_WORD_OR_QUOTED = re.compile(f"{QUOTED_CELL}|[^{WHITESPACE}]+")


class Dialect(NamedTuple):
    delimiter: str
    newline: str
    """A line feed, which may follow a carriage return, or a carriage return alone."""
    quoted: bool
    width: int
    """The cells in a row. Those beyond the named columns are empty."""
    max_columns: int | None = None
    """The last of so many cells holds the rest of its line."""


def spelled(delimiter: str) -> str:
    return "whitespace" if delimiter == WHITESPACE else repr(delimiter)


def split_row(row: str, delimiter: str, quoted: bool, max_columns: int | None) -> list[str]:
    """The cells of a row that is known to be well-formed."""
    has_quotes = quoted and '"' in row
    if delimiter == WHITESPACE:
        if has_quotes:
            return unquoted(_WORD_OR_QUOTED.findall(row))
        row = row.strip(WHITESPACE)
        return [row] if max_columns == 1 else _BLANKS.split(row, (max_columns or 1) - 1)
    if not has_quotes:
        return row.split(delimiter, (max_columns or 0) - 1)
    return unquoted(_cell_pattern(delimiter).findall(delimiter + row))


def unquoted(cells: list[str]) -> list[str]:
    # The comparisons ask whether a cell starts with a quote, faster than a slice or a method.
    if min(cells, default="#") >= "#":
        return cells
    return [cell[1:-1].replace('""', '"') if '"' <= cell < "#" else cell for cell in cells]


def split_columns(rows: list[bytes], dialect: Dialect, wanted: list[int]) -> list[list[str]] | None:
    """The wanted columns of well-formed rows, or None if the rows are not as wide as they were."""
    delimiter, _, quoted, width, max_columns = dialect
    if delimiter == WHITESPACE:
        spaced = b" ".join(rows).decode().replace("\t", " ").replace("\r", " ")
        cells = [] if quoted or max_columns else list(filter(None, spaced.split(" ")))
    else:
        cells = delimiter.encode().join(rows).decode().split(delimiter)
    if len(cells) == len(rows) * width:  # then no delimiter stands inside quotes
        return [unquoted(cells[at::width]) if quoted else cells[at::width] for at in wanted]
    table = [split_row(row.decode(), delimiter, quoted, max_columns) for row in rows]
    if any(len(row) != width for row in table):
        return None
    return [[row[at] for row in table] for at in wanted]


@lru_cache
def _cell_pattern(delimiter: str) -> re.Pattern[str]:
    mark = re.escape(delimiter)
    return re.compile(f"{mark}({QUOTED_CELL}|[^{mark}]*+)")
