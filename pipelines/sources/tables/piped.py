"""A table that comes through a pipe, as a stream of rows."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial

from pipelines.core.columns import to_samples
from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.core.protocols import Sample
from pipelines.sources.tables.column_choice import ChosenColumns, ColumnOptions
from pipelines.sources.tables.dialect import Dialect, split_columns
from pipelines.sources.tables.head import Head, TableOptions, read_head
from pipelines.sources.tables.indexer import ambiguous, no_row, refusal
from pipelines.sources.tables.scanner import Chunk, Malformed, Scanner, Undecodable
from pipelines.storage.pipes import Pipe
from pipelines.storage.text import undecodable

_LINES_FOR_THE_HEAD = 64
# Quoting is decided from at least this much around the first quoted cell.
_BYTES_TO_DECIDE = 4 << 20
_DOUBLED_FROM_BYTES = 64 << 10


class PipedTable:
    """`quoting=auto` cannot see the end of a pipe. What it decides must hold, or it is an error."""

    piped = True

    def __init__(
        self, pipe: Pipe, options: TableOptions, wanted: ColumnOptions, context: Context
    ) -> None:
        self._pipe, self._options, self._wanted = pipe, options, wanted
        self._context = context

    def __iter__(self) -> Iterator[Sample | DataError]:
        chunks, name = self._pipe.chunks(), self._pipe.name
        head, data, ended = self._head(chunks)
        if head is None:
            return
        for note in head.notes:
            self._context.doubt(note)
        try:
            yield from self._rows(head, data[head.start :], chunks, ended)
        except Malformed as fault:
            raise refusal(fault, name, head, self._options) from None
        except Undecodable as error:
            raise undecodable(f"{name}, line {error.line}") from None

    def _head(self, chunks: Iterator[bytes]) -> tuple[Head | None, bytes, bool]:
        """With all that has been read for it, and whether the pipe has ended."""
        data, lines = b"", _LINES_FOR_THE_HEAD + (self._options.first_line or 0)
        while True:
            data, ended = _more(data, chunks)
            at_limit = len(data) > self._options.max_row_bytes
            if ended or at_limit or max(data.count(b"\n"), data.count(b"\r")) > lines:
                head = read_head(data, ended, self._options, self._pipe.name)
                if head or ended:
                    return head, data, ended
            if at_limit:
                raise no_row(self._pipe.name, len(data))

    def _rows(
        self, head: Head, data: bytes, chunks: Iterator[bytes], ended: bool
    ) -> Iterator[Sample | DataError]:
        options, line, newline = self._options, head.line, head.dialect.newline.encode()
        chosen = ChosenColumns(self._wanted, head.columns, self._pipe.name)
        scanner = Scanner(
            lambda *_: b"", sys.maxsize, len(head.columns), options.max_row_bytes, options.lenient
        )
        quoted = {"auto": None, "csv": True, "none": False}[options.quotes]
        while True:
            if quoted is None and _has_quoted_cell(data, head.dialect):
                while not ended and len(data) < _BYTES_TO_DECIDE:
                    data, ended = _more(data, chunks)
                whole = data + newline if ended else data
                quoted = self._is_quoted(scanner, whole, ended, head.dialect, line)
            if ended:
                data += newline
            dialect = head.dialect._replace(quoted=bool(quoted))
            scanned = scanner.scan(data, data.rfind(newline) + 1, ended, dialect, 0, line)
            if scanned:
                chunk, line = scanned
                yield from self._samples(chosen, data, chunk, dialect)
                data = data[chunk.stop :]
            if ended:
                return
            if len(data) > options.max_row_bytes:
                raise scanner.too_long(line)
            data, ended = _more(data, chunks)

    def _is_quoted(
        self, scanner: Scanner, data: bytes, last: bool, dialect: Dialect, line: int
    ) -> bool:
        length, readings = data.rfind(dialect.newline.encode()) + 1, {}
        strict = replace(scanner, lenient=False)
        for quoted in (True, False):
            with suppress(Malformed, Undecodable):
                scanned = strict.scan(data, length, last, dialect._replace(quoted=quoted), 0, line)
                if scanned:
                    readings[quoted] = scanned[0]
        if len(readings) < 2:
            return False not in readings
        as_csv, literal = readings[True], readings[False]
        if as_csv.continued_line and "\t" in dialect.delimiter:
            place = f"{self._pipe.name}, line {as_csv.continued_line}"
            raise ambiguous(place, len(as_csv.spans), len(literal.spans))
        return as_csv.stop == literal.stop or "\t" not in dialect.delimiter

    def _samples(
        self, chosen: ChosenColumns, data: bytes, chunk: Chunk, dialect: Dialect
    ) -> Iterator[Sample | DataError]:
        def typed(spans: list[list[int]]) -> list[Sample]:
            locate = partial(self._locate, data, chunk.line, dialect, spans)
            try:
                cells = split_columns([data[a:b] for a, b in spans], dialect, chosen.positions)
            except UnicodeDecodeError:
                raise undecodable(locate(0)) from None
            if cells is None or any(start == stop for start, stop in spans):
                raise DataError(
                    f"{locate(0)}: the row has too few or too many fields.\nFix the line."
                )
            return to_samples(chosen.typed(cells, dialect, locate), len(spans))

        spans = chunk.spans.tolist()
        if not spans:
            return
        try:
            yield from typed(spans)
        except DataError:
            for span in spans:
                try:
                    yield from typed([span])
                except DataError as error:
                    yield error

    def _locate(
        self, data: bytes, line: int, dialect: Dialect, spans: list[list[int]], position: int
    ) -> str:
        above = data.count(dialect.newline.encode(), 0, spans[position][0])
        return f"{self._pipe.name}, line {line + above}"


def _more(data: bytes, chunks: Iterator[bytes]) -> tuple[bytes, bool]:
    """The data with some more, and whether the pipe has ended.

    The caller goes through all of it again, so a long one is doubled.
    """
    parts, least = [data], len(data) if len(data) > _DOUBLED_FROM_BYTES else 1
    for chunk in chunks:
        parts.append(chunk)
        least -= len(chunk)
        if least <= 0:
            return b"".join(parts), False
    return b"".join(parts), True


def _has_quoted_cell(data: bytes, dialect: Dialect) -> bool:
    openings = (f'{mark}"'.encode() for mark in dialect.delimiter + dialect.newline)
    return data.startswith(b'"') or any(opening in data for opening in openings)
