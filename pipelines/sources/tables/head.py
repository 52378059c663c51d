"""Works out, from the top of a file, its delimiter, its columns and where its rows begin."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from pipelines.sources.tables.dialect import QUOTED_CELL, WHITESPACE, Dialect, Quoting, split_row
from pipelines.sources.tables.head_doubts import (
    comment_as_row,
    data_as_header,
    header_as_data,
    looks_like_data,
    seems_aligned,
)
from pipelines.sources.text_scanning import looks_like_utf16, mark_length

_DELIMITERS = "\t,;|"
_SAMPLED_ROWS = 50
_MOST_TITLE_LINES = 10
_SEPARATOR_LINE = re.compile(r'"?sep=(.)"?[\t,;]*(?:\r?\n|\r)', re.IGNORECASE)


@dataclass(frozen=True)
class TableOptions:
    """What the user said of the files."""

    usual_delimiter: str
    delimiter: str | None
    quoting: Quoting
    names: list[str] | None
    first_line: int | None
    max_row_bytes: int
    lenient: bool = False
    """Whether a malformed row is a bad sample, to be skipped, and not the end of the scan."""
    max_columns: int | None = None
    first_column: str | None = None
    """A name for it, if the header has none."""

    @property
    def quotes(self) -> Quoting:
        """The rest of a line is taken as it stands."""
        return "none" if self.max_columns else self.quoting

    def names_for(self, cells: list[str]) -> list[str]:
        """A last name of "..." stands for any further columns."""
        if not self.names or self.names[-1] != "...":
            return self.names or cells
        further = range(len(self.names), len(cells) + 1)
        return [*self.names[:-1], *(f"column_{number}" for number in further)]


class Head(NamedTuple):
    dialect: Dialect
    columns: list[str]
    start: int
    """The offset of the first row of data."""
    line: int
    notes: list[str]
    stated_rows: int | None = None
    """The number that stands alone above the header. The first note is about that line."""
    header: bytes = b""
    """Its line, if it has several names."""

    def notes_given(self, rows: int) -> list[str]:
        return self.notes[1:] if rows == self.stated_rows else self.notes


class _SampledRow(NamedTuple):
    cells: list[str]
    line: int
    start: int
    stop: int


def read_head(top: bytes, whole: bool, options: TableOptions, path: str) -> Head | None:
    """`top` is the start of the file, or all of it if `whole`. None if it holds no row."""
    if not (whole or b"\n" in top or b"\r" in top):
        return None
    mark = mark_length(top)
    # Undecodable bytes survive this round trip; the scan reports them with their line.
    text = top[mark:].decode(errors="surrogateescape")
    first_break = re.search(r"\r*\n|\r", re.sub(f"^{QUOTED_CELL}", "", text))
    newline = "\r" if first_break and first_break[0] == "\r" else "\n"
    if not whole:
        text = text[: text.rfind(newline) + 1]
    separator = _SEPARATOR_LINE.match(text)
    begin = separator.end() if separator else 0
    if options.first_line:
        begin = sum(len(line) + 1 for line in text.split(newline)[: options.first_line - 1])

    def sample(delimiter: str) -> list[_SampledRow]:
        records = _records(text, begin, delimiter, newline, options)
        return list(islice(records, _SAMPLED_ROWS))

    delimiter = options.delimiter or (separator[1] if separator else None)
    is_detected, rivals = delimiter is None, list[str]()
    if delimiter is None:
        delimiter, *rivals = _best_delimiters({mark: sample(mark) for mark in _DELIMITERS}, options)
    records, notes, of_names, stated_rows = sample(delimiter), [], list[str](), None
    if not records:
        return None
    if options.names:
        first = records[0]
        columns, named = options.names_for(first.cells), options.names_for([])
        is_open_ended = named != options.names
        compared = first.cells[: len(named)] if is_open_ended else first.cells
        has_header = _folded(compared) == _folded(named)
        if has_header and not options.first_line:
            notes.append(
                f"{path}, line {first.line} repeats source.names and is taken as a header. Set "
                f"source.first_line={first.line + 1} to say so."
            )
    else:
        may_lack_a_name = delimiter == WHITESPACE or bool(options.first_column)
        titles = 0 if options.first_line else _count_titles(records, may_lack_a_name)
        if titles == 1 and re.fullmatch("[0-9]{1,18}", count := "".join(records[0].cells)):
            stated_rows = int(count)
        if titles:
            notes.append(
                f"{path}, line {records[titles].line} is taken as the header, and what stands "
                "above it as a title. Set source.first_line if that is wrong."
            )
        records, has_header = records[titles:], True
        first = records[0]
        if may_lack_a_name:
            records[0] = _with_first_name(records, options.first_column, path, notes)
        columns = _name_columns(records, path, of_names)

    rows = records[1:] if has_header else records
    if not options.first_line and not (options.names and has_header):
        # Advice on repeated names takes for granted that the line is a header.
        of_names = _doubts_of_first_line(records, has_header, path) or of_names
    notes += of_names
    if is_detected:
        notes += _doubts_of_delimiter(records, delimiter, rivals, path)
    width = _usual_width(rows)
    may_have_spare = delimiter != WHITESPACE and not options.max_columns
    has_more = any(any(row.cells[len(columns) :]) for row in rows)
    if width < len(columns) or has_more or not may_have_spare:
        width = len(columns)
    above = text[: first.stop if has_header else begin]
    start = mark + len(above.encode(errors="surrogateescape"))
    dialect = Dialect(delimiter, newline, False, width, options.max_columns)
    header = (
        text[first.start : first.stop].rstrip("\r\n") if has_header and len(columns) > 1 else ""
    )
    line = above.count(newline) + 1
    return Head(
        dialect, columns, start, line, notes, stated_rows, header.encode(errors="surrogateescape")
    )


def _doubts_of_first_line(records: list[_SampledRow], is_header: bool, path: str) -> list[str]:
    (first, *rows), line = (record.cells for record in records), records[0].line
    if is_header:
        doubt = data_as_header([cell.strip() for cell in first], rows)
        # A header may well start with a #, but not above another such line.
        if rows and rows[0][0].startswith("#"):
            doubt = comment_as_row(first, rows) or doubt
    else:
        doubt = comment_as_row(first, rows) or header_as_data(first, rows)
    fix = f"Set source.first_line to the line of the {'header' if is_header else 'first row'}"
    return [f"{path}, line {line} {doubt} {fix}, or to {line} if that is right."] if doubt else []


def _doubts_of_delimiter(
    records: list[_SampledRow], delimiter: str, rivals: list[str], path: str
) -> list[str]:
    if rivals and delimiter != "\t":  # tabs are hardly there by chance
        return [
            f"{path} is split at {delimiter!r}, though {rivals[0]!r} fits as well. Set "
            "source.delimiter to the one that is meant."
        ]
    if seems_aligned([record.cells for record in records]):
        return [
            f"{path} is read as one column, though spaces seem to divide it. Set source.delimiter "
            "to whitespace, or to tab to keep its lines whole."
        ]
    return []


def _records(
    text: str, at: int, delimiter: str, newline: str, options: TableOptions
) -> Iterator[_SampledRow]:
    """The rows that are not blank: under CSV quoting where that fits, else as they stand."""
    mark = re.escape(delimiter)
    cell = f'(?:{QUOTED_CELL}|(?!")[^{mark}{newline}]*+)'
    ending = r"(?:\r*\n|\Z)" if newline == "\n" else r"(?:\r|\Z)"
    gap = f"[{mark.replace(re.escape(newline), '')}]"
    well_formed = re.compile(f"({cell}(?:{gap}{cell})*+){ending}")
    literal = re.compile(f"([^{newline}]*+){ending}")
    line = text.count(newline, 0, at) + 1
    while at < len(text):
        strict = well_formed.match(text, at) if options.quotes != "none" else None
        row = strict or literal.match(text, at)
        assert row is not None
        cells = split_row(row[1].rstrip("\r"), delimiter, bool(strict), options.max_columns)
        if "".join(cells).strip():
            yield _SampledRow(cells, line, at, row.end())
        at, line = row.end(), line + row[0].count(newline)


def _best_delimiters(samples: dict[str, list[_SampledRow]], options: TableOptions) -> list[str]:
    """The extension's delimiter, unless another gives rows of one width and it does not.

    Any that fit as well come after it.
    """

    def fit(delimiter: str) -> float:
        records = samples[delimiter]
        # A comma is too common in prose to tell a title from the header of a single column.
        may_have_title = not options.names and (
            delimiter != "," or delimiter == options.usual_delimiter
        )
        titles = _count_titles(records) if may_have_title else 0
        records = records[titles:]
        if not records or (width := len(options.names_for(records[0].cells))) < 2:
            return 0.0
        fitting = sum(len(record.cells) == width for record in records) / len(records)
        return fitting - (0.25 if titles else 0.0)  # a reading that drops no line is likelier

    fits = {delimiter: fit(delimiter) for delimiter in samples}
    best = [delimiter for delimiter in fits if 0.5 < fits[delimiter] == max(fits.values())]
    best.sort(key=lambda delimiter: delimiter != options.usual_delimiter)
    return best or [options.usual_delimiter]


def _usual_width(records: list[_SampledRow]) -> int:
    widths = Counter(len(record.cells) for record in records)
    return widths.most_common(1)[0][0] if records else 0


def _count_titles(records: list[_SampledRow], may_lack_a_name: bool = False) -> int:
    """The lines at the top with one cell filled, or far too few, above a line that is full."""
    width = _usual_width(records[::-1])
    for count, record in enumerate(records[: min(_MOST_TITLE_LINES + 1, len(records) - 1)]):
        filled = [at for at, cell in enumerate(record.cells) if cell.strip()]
        if filled != [0] and len(record.cells) > width - 2:
            is_names = not any(looks_like_data(cell) or cell[:1] == " " for cell in record.cells)
            fits = len(record.cells) == width or (may_lack_a_name and len(record.cells) < width)
            return count if is_names and len(filled) > 1 and fits else 0
    return 0


def _with_first_name(
    records: list[_SampledRow], name: str | None, path: str, notes: list[str]
) -> _SampledRow:
    """The header. One that is a name short lacks the first, as R writes its row names."""
    header, *rows = records
    cells = header.cells
    if _usual_width(rows) == len(cells) + 1 and any(row.cells[-1] for row in rows):
        cells = ["", *cells]
        if name is None:
            notes.append(
                f"{path}, line {header.line} has one name fewer than the rows have cells, and the "
                'first column is taken to lack its name and called "column_1". Name it with '
                "source.first_column, or give all the names in source.names."
            )
    return header._replace(cells=[cells[0].strip() or name or "", *cells[1:]])


def _name_columns(records: list[_SampledRow], path: str, notes: list[str]) -> list[str]:
    header, *rows = records
    cells = [cell.strip() for cell in header.cells]
    if "\0" in "".join(cells):
        raise looks_like_utf16(f"{path}, line {header.line}")
    width = max(_filled_width(each) for each in (cells, *(row.cells for row in rows)))
    del cells[width:]
    names: dict[str, None] = {}
    given, repeats = set(cells), dict[str, int]()
    for number, cell in enumerate(cells, 1):
        name = cell or f"column_{number}"
        if name in names:
            stem = cell or "column"
            while name in names or name in given:
                repeats[stem] = repeats.get(stem, 1) + 1
                name = f"{stem}_{repeats[stem]}"
            notes.append(
                f'{path}: column {number} repeats a name and is called "{name}". To name them '
                f"yourself, set source.names, and source.first_line={header.line + 1}."
            )
        names[name] = None
    return list(names)


def _filled_width(cells: list[str]) -> int:
    """Without the empty cells at the end."""
    return next((width for width in range(len(cells), 0, -1) if cells[width - 1]), 0)


def _folded(cells: list[str]) -> list[str]:
    return [cell.strip().casefold() for cell in cells]
