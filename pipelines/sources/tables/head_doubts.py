"""Signs, in the cells at the top of a table, that it has been misread."""

import re

from pipelines.core.errors import quoted

_NUMBER = re.compile(r"\s*[-+]?(\d+\.?\d*|\.\d+)([eE][-+]?\d+)?\s*")
_DIGITS = re.compile(r"\d+")
_FEWEST_ROWS = 3


def looks_like_data(cell: str) -> bool:
    return len(cell) > 60 or bool(re.search(r"^-?\d+(\.\d+)?$|\w[.!]$", cell))


def data_as_header(header: list[str], rows: list[list[str]]) -> str | None:
    """A name that looks like data, or like the cells below it but for their digits."""
    rows = [row for row in rows if row != header]
    for at, name in enumerate(header):
        below = (_DIGITS.sub("0", row[at].strip()) for row in rows if at < len(row))
        is_alike = name and len(header) > 1 and _DIGITS.sub("0", name) in below
        if looks_like_data(name) or is_alike:
            return (
                f"is taken as the header, though {quoted(name, 30)} looks like data. If the file "
                "has no header, pass source.names=[NAME,...]."
            )
    return None


def header_as_data(first: list[str], rows: list[list[str]]) -> str | None:
    """A word above a column of numbers, in a row that has no number."""
    if len(rows) < _FEWEST_ROWS or any(map(_NUMBER.fullmatch, first)):
        return None
    for at, cell in enumerate(first):
        if cell.strip() and all(at < len(row) and _NUMBER.fullmatch(row[at]) for row in rows):
            return f"is taken as data, though {quoted(cell, 30)} stands above numbers."
    return None


def comment_as_row(first: list[str], rows: list[list[str]]) -> str | None:
    if first[0].startswith("#") and rows and not rows[-1][0].startswith("#"):
        return f"is read, though {quoted(first[0], 30)} may start a comment."
    return None


def seems_aligned(rows: list[list[str]]) -> bool:
    """Whether a single column always has the same number of words, and numbers among them."""
    if len(rows) < _FEWEST_ROWS or any(len(row) != 1 for row in rows):
        return False
    words = [row[0].split() for row in rows[1:]]
    has_numbers = all(any(map(_NUMBER.fullmatch, each)) for each in words)
    return has_numbers and len(set(map(len, words))) == 1 and len(words[0]) > 1
