"""The first rows of a table, and whether the very first is a header."""

import csv
import io
import re
from contextlib import suppress
from itertools import islice, pairwise
from typing import NamedTuple

from pipelines.core.errors import DataError
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import TextHead, text_head_of
from pipelines.drafting.kinds import MEDIA, kind_of
from pipelines.drafting.recognisers.table_cells import is_missing, type_of
from pipelines.sources.tables.head import Head, TableOptions, read_head
from pipelines.sources.tables.head_doubts import data_as_header
from pipelines.sources.tables.source import MAX_ROW_BYTES

_ROWS_JUDGED = 1000
_USUAL_NAME = re.compile(
    r"(\w+_)?(id|name|text|title|label|class|path|file|filename|image|caption|question|answer"
    r"|query|sentence|source|target|category|split)s?\d?",
    re.IGNORECASE,
)


class TableTop(NamedTuple):
    text: TextHead
    head: Head
    rows: list[list[str]]
    has_header: bool
    is_header_sure: bool


def table_top(tree: FileTree, name: str) -> TableTop:
    text, path = text_head_of(tree, name), tree.path(name)
    data, usual = text.text.encode(), "," if kind_of(name) == "csv" else "\t"

    def read(names: list[str] | None) -> tuple[Head, list[list[str]]]:
        options = TableOptions(usual, None, "auto", names, None, MAX_ROW_BYTES)
        head = read_head(data, text.is_whole, options, path)
        if head is None:
            raise DataError(f"{path} has no rows.\nGive a table that has some.")
        return head, _rows_of(data[head.start :].decode(), head, text.is_whole)

    head, rows = read(None)
    # The source calls an empty first cell column_1.
    first = ["" if re.fullmatch(r"column_\d+", cell) else cell for cell in head.columns]
    columns = list(zip(first, map(list, zip(*rows, strict=True)), strict=False))
    above_numbers = [cell for cell, below in columns if type_of(below, head.dialect.delimiter)]
    has_names = any(map(_is_word, above_numbers)) or _are_usual_names(columns)
    looks_like_row = data_as_header(first, rows) or any(kind_of(cell) in MEDIA for cell in first)
    if has_names or _count_up(above_numbers) or not looks_like_row:
        return TableTop(text, head, rows, True, has_names and not looks_like_row)
    return TableTop(text, *read(["column_1", "..."]), False, False)


def _is_word(cell: str) -> bool:
    """And no number, however it is spelled. The source calls a repeated 0 0_2."""
    bare = re.sub(r"_\d+$", "", cell)
    return not is_missing(bare) and not re.fullmatch(r"[\W\d]*(e[-+]?\d+|inf)?", bare, re.I)


def _are_usual_names(columns: list[tuple[str, list[str]]]) -> bool:
    """Not if a class is called "question", and comes again below."""
    are_names = all(" " not in cell and cell not in below for cell, below in columns)
    return are_names and any(_USUAL_NAME.fullmatch(cell) for cell, _ in columns)


def _count_up(cells: list[str]) -> bool:
    """As years do, or the 0, 1, 2 with which pandas heads columns that have no names."""
    numbers = [int(cell) for cell in cells if re.fullmatch("[0-9]{1,4}", cell)]
    return len(numbers) > 2 and all(last + 1 == each for last, each in pairwise(numbers))


def _rows_of(text: str, head: Head, is_whole: bool) -> list[list[str]]:
    """Those of the right width: a stray quote then costs only a part of the sample."""
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=head.dialect.delimiter)
    with suppress(csv.Error):
        rows += islice(reader, _ROWS_JUDGED)
    width, whole = len(head.columns), rows if is_whole else rows[:-1]
    fitting = (row for row in whole if len(row) >= width and not any(row[width:]))
    return [row[:width] for row in fitting if "".join(row).strip()]
