"""Finds where the rows of a file start and stop, a chunk at a time, and checks each one."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from pipelines.core.errors import counted
from pipelines.core.protocols import Array, Indices
from pipelines.sources.tables.dialect import WHITESPACE, Dialect
from pipelines.sources.text_scanning import line_ends

CHUNK_BYTES = 1 << 20
_QUOTE = ord('"')


class Malformed(Exception):
    """The file does not fit the dialect."""

    def __init__(self, line: int, cause: str) -> None:
        super().__init__(line, cause)
        self.line, self.cause = line, cause


class Undecodable(Exception):
    def __init__(self, line: int) -> None:
        super().__init__(line)
        self.line = line


class Chunk(NamedTuple):
    start: int
    stop: int
    line: int
    """The number of its first line."""
    spans: Indices
    """The start and stop in the file of each row, without its line ending.

    A malformed row that a lenient scan has passed stops where it starts.
    """
    blank_rows: int
    quoted_cells: int
    needs_quotes: bool
    """Whether some quoted cell holds a quote, a delimiter or a line ending."""
    repeated_header: int
    """The first line that is the header again, or 0."""
    continued_line: int
    """The first line whose row goes on in the next, or 0."""


class _Quotes(NamedTuple):
    """The runs of quotes in a chunk."""

    stops: Indices
    open_after: Array
    closing: Array
    openings: int
    any_doubled: bool

    def outside(self, positions: Indices) -> Array:
        runs_before = self.stops.searchsorted(positions, side="right")
        return ~np.append(False, self.open_after)[runs_before]


@dataclass(frozen=True)
class Scanner:
    read: Callable[[int, int], bytes]
    size: int
    columns: int
    max_row_bytes: int
    lenient: bool
    """Whether to pass undecodable rows, and single lines with the wrong number of fields."""
    header: bytes = b""
    """To look for among the rows."""

    def chunks(self, dialect: Dialect, start: int, line: int) -> Iterator[Chunk]:
        """Each chunk starts at a row, so that no quote is ever open across a boundary."""
        newline, length = dialect.newline.encode(), CHUNK_BYTES
        while start < self.size:
            data = self.read(start, length)
            last = start + len(data) == self.size
            if last:
                data += newline
            scanned = self.scan(data, data.rfind(newline) + 1, last, dialect, start, line)
            if scanned is not None:
                chunk, line = scanned
                yield chunk
                start, length = chunk.stop, CHUNK_BYTES
            elif length > self.max_row_bytes:
                raise self.too_long(line)
            else:
                length = min(4 * length, self.max_row_bytes + 3)

    def scan(
        self, data: bytes, length: int, last: bool, dialect: Dialect, offset: int, line: int
    ) -> tuple[Chunk, int] | None:
        """The whole rows in `data[:length]` and the line after them, or None if there is none."""
        if not length:
            return None
        text = np.frombuffer(data, np.uint8, length)
        breaks, line_stops = line_ends(text, ord(dialect.newline))
        is_aligned = dialect.delimiter == WHITESPACE
        is_delimiter = _is_among(text, dialect.delimiter)
        # Between aligned cells there is no one delimiter, so their starts are counted.
        delimiters = _word_starts(is_delimiter, breaks) if is_aligned else is_delimiter.nonzero()[0]

        def line_at(position: int) -> int:
            return line + int(breaks.searchsorted(position))

        faults: list[tuple[int, str]] = []
        row_ends, stops, continued, quoted = breaks, line_stops, 0, 0
        needs_quotes = False
        if dialect.quoted and data.find(b'"', 0, length) >= 0:
            quotes = _find_quotes(text, dialect)
            after = quotes.stops[quotes.closing]
            at_stop = line_stops[breaks.searchsorted(after)] == after
            followed = after[~is_delimiter[after] & ~at_stop]
            if len(followed):
                faults.append((line_at(followed[0]), "text follows a closing quote"))
            outside = quotes.outside(breaks)
            row_ends, stops, quoted = breaks[outside], line_stops[outside], quotes.openings
            found_in_all = len(delimiters)
            delimiters = delimiters[quotes.outside(delimiters)]
            needs_quotes = quotes.any_doubled or len(delimiters) < found_in_all or not outside.all()
            continued = 0 if outside.all() else line + int(outside.argmin())
            if last and not outside[-1]:
                unclosed = row_ends[-1] + 1 if len(row_ends) else 0
                faults.append((line_at(unclosed), "a quote is never closed"))

        starts = np.append(0, row_ends + 1)[:-1]
        counts = np.diff(delimiters.searchsorted(row_ends), prepend=0)
        filled = counts > 0 if is_aligned else stops - starts > counts
        fields = counts if is_aligned else counts + 1
        if dialect.max_columns:
            fields = np.minimum(fields, dialect.max_columns)
        wrong = fields != dialect.width
        if spare := dialect.width - self.columns:
            fitting = np.flatnonzero(~wrong)
            first_spare = delimiters[np.cumsum(counts)[fitting] - spare]
            wrong[fitting] = stops[fitting] - first_spare != spare
        for row in np.flatnonzero(wrong & filled).tolist():
            start, stop = starts[row], stops[row]
            if not data[start:stop].strip(b" \t\x1a" + dialect.delimiter.encode()):
                filled[row] = False
            elif self.lenient and line_at(start) == line_at(stop):
                stops[row] = start
            else:
                found = counted(fields[row], "field")
                faults.append((line_at(start), f"{found} where {self.columns} are expected"))
                break
        length = int(row_ends[-1]) + 1 if len(row_ends) else 0
        if not self.lenient and (undecodable := _first_undecodable(text[:length])) is not None:
            raise Undecodable(line_at(undecodable))
        if faults:
            raise Malformed(*min(faults, key=lambda fault: fault[0]))
        if not length:
            return None
        too_long = starts[stops - starts > self.max_row_bytes]
        if len(too_long):
            raise self.too_long(line_at(too_long[0]))

        spans = np.stack([starts, stops], axis=1)[filled] + offset
        # The line ending added above makes an empty row of its own after a final one.
        blank = len(starts) - len(spans) - int(last and starts[-1] == row_ends[-1])
        continued = continued if continued < line_at(length) else 0
        stop = min(offset + length, self.size)
        again = _first_equal(self.header, text, starts, stops)
        repeated = 0 if again is None else line_at(again)
        chunk = Chunk(offset, stop, line, spans, blank, quoted, needs_quotes, repeated, continued)
        return chunk, line_at(length)

    def too_long(self, line: int) -> Malformed:
        return Malformed(line, f"the row exceeds source.max_row_bytes={self.max_row_bytes}")


def _first_equal(row: bytes, text: Array, starts: Indices, stops: Indices) -> int | None:
    """The start of the first row that is this one."""
    alike = starts[stops - starts == len(row)] if row else starts[:0]
    for at, byte in enumerate(row):
        if not len(alike := alike[text[alike + at] == byte]):
            break
    return int(alike[0]) if len(alike) else None


def _is_among(text: Array, characters: str) -> Array:
    found: Array = text == ord(characters[0])
    for character in characters[1:]:
        found |= text == ord(character)
    return found


def _word_starts(is_blank: Array, breaks: Indices) -> Indices:
    is_gap = is_blank.copy()
    is_gap[breaks] = True
    return np.flatnonzero(~is_gap & np.roll(is_gap, 1))


def _first_undecodable(text: Array) -> int | None:
    """Decoding would take longer than the rest of the scan, so the kinds of bytes are counted.

    They fail to add up in almost any text that is not UTF-8. Reading a row catches the rest.
    """
    high = np.count_nonzero(text >= 0x80)
    if high:
        two, three, four = (np.count_nonzero(text >= first) for first in (0xC0, 0xE0, 0xF0))
        if high - two != two + three + four:
            try:
                str(text.data, "utf-8")
            except UnicodeDecodeError as error:
                return error.start
    return None


def _find_quotes(text: Array, dialect: Dialect) -> _Quotes:
    """Follows the `csv` module: a quote opens a cell only at its start, and "" stands for one.

    So an even run of quotes never changes whether a cell is open. An odd run toggles it at the
    start of a cell, and elsewhere leaves it closed, whether it closes one or is plain text.
    """
    positions = np.flatnonzero(text == _QUOTE)
    first = np.flatnonzero(np.diff(positions, prepend=-2) > 1)
    starts, lengths = positions[first], np.diff(first, append=len(positions))
    leading = _is_among(text[starts - 1], dialect.delimiter + dialect.newline)
    odd = (lengths & 1).astype(bool)

    toggles = np.cumsum(odd & leading)
    toggles_at_reset = np.maximum.accumulate(np.where(odd & ~leading, toggles, 0))
    open_after = ((toggles - toggles_at_reset) & 1).astype(bool)
    open_before = np.append(False, open_after[:-1])
    opening = leading & ~open_before
    closing = (open_before | opening) & ~open_after
    return _Quotes(
        starts + lengths, open_after, closing, int(opening.sum()), bool((lengths > 1).any())
    )
