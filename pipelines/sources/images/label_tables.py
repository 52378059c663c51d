"""Reads a table about pictures: delimited or aligned text, JSON lines or Parquet."""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed, suggest
from pipelines.core.progress import notice
from pipelines.core.protocols import Columns
from pipelines.core.suffixes import IMAGE_SUFFIXES
from pipelines.sources.creation import make_inner_source
from pipelines.sources.images import imagenet
from pipelines.sources.images.matching import Matcher, nearest
from pipelines.sources.resolved import ResolvedSource
from pipelines.sources.split_names import is_split, usual_spelling
from pipelines.sources.tables.head import TableOptions
from pipelines.sources.tables.source import MAX_ROW_BYTES
from pipelines.sources.tables.table import Table, find_columns
from pipelines.storage import store_for
from pipelines.storage.store import Store
from pipelines.storage.text import undecodable

_SOURCE_TYPES = {".jsonl": "jsonl", ".json": "jsonl", ".parquet": "parquet"}
_SPLIT_COLUMNS = ("split", "set", "subset", "partition", "usage")
_JUDGED_LINES = 100
_LARGEST_LIST = 1 << 31
_FOREIGN_OPTION = re.compile(r"source\.(?!encoding)|on_error")

_Locate = Callable[[int], str]


class LabelTable:
    def __init__(self, path: str, columns: Columns, locate: _Locate, matcher: Matcher) -> None:
        self.path, self._columns, self.locate, self._matcher = path, columns, locate, matcher
        self.columns = list(columns)

    def cells(self, column: str) -> list[str]:
        values = self._columns[column]
        if isinstance(values, list) and set(map(type, values)) == {str}:
            return list(map(str.strip, values))
        return list(map(_as_text, values))

    @cached_property
    def name_column(self) -> str:
        # With pictures called 0.jpg and 1.jpg, the labels 0 and 1 are names too, but few.
        known = [sum(map(self._matcher.knows, set(self.cells(name)))) for name in self.columns]
        if not any(known):
            picture = self._matcher.paths[0]
            cells = [cell for name in self.columns for cell in self.cells(name)[:1000] if cell]
            raise DataError(
                f"No column of {self.path} names an image such as {picture}."
                f"{nearest(picture, cells)}\n"
                "Set source.labels to a table with these images' names, or to none for no labels."
            )
        return self.columns[known.index(max(known))]

    @cached_property
    def names(self) -> list[str]:
        """Of each row's picture."""
        return self.cells(self.name_column)

    @property
    def other_columns(self) -> list[str]:
        return [name for name in self.columns if name != self.name_column]

    def those_of(self, names: tuple[str, ...]) -> list[str]:
        others = self.other_columns
        return [others[at] for at in find_columns(names, others) if at is not None]

    def only_other_column(self) -> str | None:
        return self.other_columns[0] if len(self.columns) == 2 else None

    def split_column(self) -> str | None:
        return next(iter(self.those_of(_SPLIT_COLUMNS)), None)

    def splits(self) -> list[str] | None:
        """Of each row, if a column names them."""
        cells = self.cells(column) if (column := self.split_column()) else []
        spelled = {cell: usual_spelling(cell) for cell in set(cells)}
        return [spelled[cell] for cell in cells] if any(map(is_split, spelled)) else None

    def column_named(self, name: str | None, option: str) -> str:
        if name is None:
            raise ConfigError(
                f"It is not clear which column of {self.path} is meant.\n"
                f"Set {option} to one of: {listed(self.other_columns or self.columns)}."
            )
        if not (found := self.those_of((name,))):
            raise ConfigError(
                f'{option}: {self.path} has no "{name}". {suggest(name, self.other_columns)}'
            )
        return found[0]


def read_table(path: str, matcher: Matcher, encoding: str | None, context: Context) -> LabelTable:
    suffix = os.path.splitext(path)[1].lower()
    with _own_advice():
        if suffix in _SOURCE_TYPES:
            source = as_source(path, encoding, context)
            columns = source.read(np.arange(source.size)) if source.size else {}
            locate: _Locate = source.place_of
        elif suffix == ".txt" and (aligned := _aligned(path, matcher, encoding, context)):
            columns, locate = aligned
        else:
            columns, locate = _delimited(path, matcher, encoding, context)
    if not any(map(len, columns.values())):
        raise DataError(f"{path} has no rows.\nSet source.labels to the table with the labels.")
    return LabelTable(path, columns, locate, matcher)


def as_source(path: str, encoding: str | None, context: Context, **options: Any) -> ResolvedSource:
    """The table as the source for its format reads it."""
    suffix = os.path.splitext(path)[1].lower()
    kind = _SOURCE_TYPES.get(suffix, "csv" if suffix == ".csv" else "tsv")
    if encoding and kind != "parquet":
        options["encoding"] = encoding
    quiet = replace(context, progress=False, skips_bad_samples=False)
    return make_inner_source({"type": kind, "path": path, **options}, quiet)


def read_text(store: Store, path: str, encoding: str | None, max_bytes: int) -> str:
    (data,) = store.read_files([path], max_bytes)
    encoding = "utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else encoding or "utf-8"
    try:
        text = data.decode(encoding).removeprefix("\ufeff")
    except UnicodeError:
        raise undecodable(path, encoding) from None
    except LookupError:
        raise ConfigError(f'source.encoding: "{encoding}" is unknown.\nTry cp1252.') from None
    return re.sub(r"\r+\n?", "\n", text)


@contextmanager
def _own_advice() -> Iterator[None]:
    """The readers of tables suggest their own options, which this source lacks."""
    try:
        yield
    except DataError as error:
        cause, _, fix = str(error).partition("\n")
        if not _FOREIGN_OPTION.search(fix):
            raise
        raise DataError(f"{cause}\nFix the table there.") from error.__cause__


def _delimited(
    path: str, matcher: Matcher, encoding: str | None, context: Context
) -> tuple[Columns, _Locate]:
    def read(names: list[str] | None) -> Table:
        delimiter = "," if path.lower().endswith(".csv") else "\t"
        options = TableOptions(delimiter, None, "auto", names, None, MAX_ROW_BYTES)
        return Table([path], options, encoding, replace(context, progress=False))

    table = read(None)
    if any(_names_a_picture(cell, matcher) for cell in table.columns):  # so it is no header
        table = read(_numbered(len(table.columns)))
    for note in table.file_facts[0].notes:
        if not _FOREIGN_OPTION.search(note):  # a wrong header shows as a picture without a row
            notice(note)
    if not table.numbering.size:
        return {}, table.locate
    ((_, _, columns),) = table.select(table.columns, True).read(np.arange(table.numbering.size))
    return dict(zip(table.columns, columns, strict=True)), table.locate


def _aligned(
    path: str, matcher: Matcher, encoding: str | None, context: Context
) -> tuple[Columns, _Locate] | None:
    """A list of names and labels with spaces between them. None if it has another delimiter."""
    store = store_for(context)
    text = read_text(store, path, encoding, _LARGEST_LIST)
    lines = {at: line.strip() for at, line in enumerate(text.split("\n"), 1) if line.strip()}
    numbers = list(lines)
    rows = imagenet.rows_in_order(store, path, list(lines.values()))
    if not lines or (rows is None and _is_delimited(list(lines.values()), matcher)):
        return None
    header = None
    if rows is None:
        if lines[numbers[0]].isdigit():  # the count of rows
            del numbers[0]
        rows = [_words(lines[number]) for number in numbers]
        if len(rows) > 1 and not any(_names_a_picture(cell, matcher) for cell in rows[0]):
            header, _ = rows.pop(0), numbers.pop(0)
    width = len(rows[0]) if rows else 0
    if header and len(header) == width - 1:
        header = ["file_name", *header]
    header = header if header and len(set(header)) == len(header) == width else _numbered(width)
    for number, row in zip(numbers, rows, strict=True):
        if len(row) != width:
            raise DataError(
                f"{path}, line {number} has {len(row)} columns, but line {numbers[0]} has {width}."
                "\nFix the line, or separate the columns by tabs if labels hold spaces."
            )
    columns: Columns = dict(zip(header, map(list, zip(*rows, strict=True)), strict=True))
    return columns, lambda row: f"{path}, line {numbers[row]}"


_NAME_AND_REST = re.compile(
    rf"(.*?(?:{'|'.join(map(re.escape, IMAGE_SUFFIXES))})) +(.*)", re.IGNORECASE
)


def _words(line: str) -> list[str]:
    """A file's name may hold spaces. Equal cells share memory, as there may be millions."""
    if named := _NAME_AND_REST.match(line):
        return [named[1], *map(sys.intern, named[2].split())]
    return list(map(sys.intern, line.split()))


def _is_delimited(lines: list[str], matcher: Matcher) -> bool:
    """Whether there are tabs, or a sign sets the name of a picture apart."""
    judged = lines[:: len(lines) // _JUDGED_LINES + 1]
    rows = (re.split("[,;|]", line) for line in judged if not matcher.knows(line.split()[0]))
    spaced = (re.split(" [,;|] ", line) for line in judged)
    cells = (cell for row in chain(rows, spaced) if len(row) > 1 for cell in row)
    return "\t" in lines[-1] or any(_names_a_picture(cell.strip('" '), matcher) for cell in cells)


def _names_a_picture(cell: str, matcher: Matcher) -> bool:
    return matcher.knows(cell) or cell.lower().endswith(IMAGE_SUFFIXES)


def _numbered(width: int) -> list[str]:
    return [f"column_{number + 1}" for number in range(width)]


def _as_text(value: Any) -> str:
    """A list has an item on each line."""
    if isinstance(value, list) or (isinstance(value, np.ndarray) and value.ndim):
        return "\n".join(map(_as_text, value))
    return "" if value is None else str(value).strip()
