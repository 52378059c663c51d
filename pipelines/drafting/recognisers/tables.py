"""Delimited text: its header, and the types of its columns."""

import csv
import io
import math
import re
from collections import Counter
from contextlib import suppress
from functools import cache, partial
from itertools import islice, pairwise
from typing import NamedTuple

import numpy as np

from pipelines.core.errors import DataError, counted, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.heads import TextHead, doubt_encoding, text_head_of
from pipelines.drafting.kinds import kind_of
from pipelines.drafting.look import Look
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.path_columns import decode_paths
from pipelines.drafting.recognisers.values import judge_values
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.tables.head import Head, TableOptions, read_head
from pipelines.sources.tables.head_doubts import data_as_header
from pipelines.sources.tables.source import MAX_ROW_BYTES

_ROWS_JUDGED = 1000
_MOST_TYPES_LISTED = 20
_MNIST_PIXELS = 28 * 28
# With a leading zero or a plus it is a code, such as 007 or a phone number.
_WHOLE = re.compile(r"-?(0|[1-9][0-9]{0,17})")
_FRACTION = re.compile(r"-?((0|[1-9][0-9]{0,17})(\.[0-9]*)?|\.[0-9]+)([eE][-+]?[0-9]{1,2})?")
_MISSING = {"", "na", "n/a", "nan", "null", "none", "?"}
_USUAL_NAMES = re.compile(
    r"(.*[_ ])?(id|name|text|title|label|class|path|file|filename|image|caption|question|answer"
    r"|query|sentence|source|target|category|split)s?\d?",
    re.IGNORECASE,
)


class TableTop(NamedTuple):
    text: TextHead
    head: Head
    rows: list[list[str]]
    has_header: bool
    is_header_sure: bool


def draft_tables(look: Look, names: list[str]) -> Draft:
    top_of = cache(partial(_top_of, look))
    choice = choose_files(look, names, lambda name: map(str.lower, top_of(name).head.columns))
    tops = [top_of(name) for name in choice.first_of_each_split]
    top, columns = tops[0], tops[0].head.columns
    is_mnist = _is_mnist(top)
    kind = "csv" if kind_of(choice.first) == "csv" else "tsv"
    draft = from_preset("mnist_csv") if is_mnist else new_draft("A table of text", kind)
    draft.source["type"] = kind
    choice.write_into(draft)
    doubt_encoding(draft, choice.first, top.text)
    _write_header(draft, top, is_mnist)
    if is_mnist:
        draft.doubt(
            "transforms.stack",
            "The 784 columns are taken as an image of 28 x 28, row by row. Remove transforms "
            "for the numbers as they are.",
        )
        return draft
    rows = [dict(zip(columns, row, strict=True)) for row in top.rows]
    paths = decode_paths(draft, look, choice.first, rows)
    _write_types(draft, tops, paths)
    judge_values(draft, rows)
    draft.explain("source", f"Columns: {listed(map(inline, columns), 12)}")
    return draft


def _top_of(look: Look, name: str) -> TableTop:
    text, path = text_head_of(look, name), look.path(name)
    data = text.text.encode()

    def read(names: list[str] | None) -> tuple[Head, list[list[str]]]:
        usual = "," if kind_of(name) == "csv" else "\t"
        options = TableOptions(usual, None, "auto", names, None, MAX_ROW_BYTES)
        head = read_head(data, text.is_whole, options, path)
        if head is None:
            raise DataError(f"{path} has no rows.\nGive a table that has some.")
        return head, _rows_of(data[head.start :].decode(), head, text.is_whole)

    head, rows = read(None)
    by_column = zip(head.columns, zip(*rows, strict=True), strict=False)
    above_numbers = [name for name, cells in by_column if _type_of(list(cells), head)]
    is_word = [not _is_number(name, head) and not _is_unnamed(name) for name in above_numbers]
    is_header_sure = any(is_word) and all(map(_is_plausible_name, head.columns))
    is_header_sure |= any(map(_USUAL_NAMES.fullmatch, head.columns)) and len(head.columns) > 1
    first_cells = ["" if _is_unnamed(name) else name for name in head.columns]
    looks_like_row = data_as_header(first_cells, rows) or any(map(_names_a_file, head.columns))
    if is_header_sure or any(is_word) or _count_up(above_numbers) or not looks_like_row:
        return TableTop(text, head, rows, True, is_header_sure and not looks_like_row)
    return TableTop(text, *read(["column_1", "..."]), False, False)


def _count_up(names: list[str]) -> bool:
    """As years do, or the 0, 1, 2 with which pandas heads columns that have no names."""
    numbers = [int(name) for name in names if _WHOLE.fullmatch(name)]
    return len(numbers) > 2 and all(last + 1 == each for last, each in pairwise(numbers))


def _is_unnamed(name: str) -> bool:
    """What the source calls a column whose first cell is empty."""
    return bool(re.fullmatch(r"column_\d+", name))


def _is_plausible_name(name: str) -> bool:
    return len(name) <= 60


def _names_a_file(cell: str) -> bool:
    return kind_of(cell) in ("image", "audio", "video")


def _is_number(cell: str, head: Head) -> bool:
    """The source calls a second 0 in the header 0_2."""
    return _type_of([re.sub(r"_\d+$", "", cell)], head) is not None or cell.isdigit()


def _rows_of(text: str, head: Head, is_whole: bool) -> list[list[str]]:
    """Those of the right width: a stray quote then costs only a part of the sample."""
    rows: list[list[str]] = []
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=head.dialect.delimiter)
    with suppress(csv.Error):
        rows += islice(reader, _ROWS_JUDGED)
    width, whole = len(head.columns), rows if is_whole else rows[:-1]
    fitting = (row for row in whole if len(row) >= width and not any(row[width:]))
    return [row[:width] for row in fitting if "".join(row).strip()]


def _write_header(draft: Draft, top: TableTop, is_mnist: bool) -> None:
    for note in top.head.notes:
        if not re.search("looks like data|stands above numbers", note):  # which is told below
            draft.doubt("source", note)
    if not top.has_header:
        count = len(top.head.columns)
        few = top.head.columns if count <= 8 else ["column_1", "..."]
        draft.source["names"] = ["label", "..."] if is_mnist and count > _MNIST_PIXELS else few
        first = listed((inline(cell[:30]) for cell in top.rows[0]), 4) if top.rows else "it"
        draft.doubt(
            "source.names",
            f"The first line is taken as data, not as a header: {first}. Write your own names "
            "here. If it is a header, remove names.",
        )
        return
    if not top.is_header_sure:
        draft.doubt(
            "source",
            f"The first line is taken as the header: {listed(map(inline, top.head.columns), 4)}. "
            "If it is data, add names: [first, second, ...], or that row is lost.",
        )


def _write_types(draft: Draft, tops: list[TableTop], text_columns: list[str]) -> None:
    cells: dict[str, list[str]] = {}
    for top in tops:
        for name, column in zip(top.head.columns, zip(*top.rows, strict=True), strict=False):
            cells.setdefault(name, []).extend(column)
    found = {name: _type_of(each, tops[0].head) for name, each in cells.items()}
    types = {name: kind for name, kind in found.items() if kind and name not in text_columns}
    if not types or not tops[0].text.is_readable:
        return
    # A type for a column that a split lacks is an error. A pattern is not.
    shared = [name for name in cells if all(name in top.head.columns for top in tops)]
    partly = Counter(kind for name, kind in types.items() if name not in shared)
    if partly or len(types) > _MOST_TYPES_LISTED:
        usual = (partly or Counter(types.values())).most_common(1)[0][0]
        own = {name: types.get(name, "str") for name in cells}
        if all(own[name] == usual for name in cells if name not in shared):
            types = {"*": usual} | {name: kind for name, kind in own.items() if kind != usual}
        else:
            types = {name: kind for name, kind in types.items() if name in shared}
            absent = listed(inline(name) for name in cells if name not in shared)
            draft.doubt("source.types", f"Some splits lack {absent}, which therefore stay text.")
    draft.source["types"] = types
    draft.doubt(
        "source.types",
        f"Judged from the first {counted(len(tops[0].rows), 'row')}. A later cell that does not "
        "fit is an error: write float64 or str for its column then. float32 keeps about 7 "
        "digits. Other columns stay text.",
    )
    gaps = [name for name in shared if found[name] and any(map(_is_missing, cells[name]))]
    if gaps:
        draft.source["fill"] = dict.fromkeys(gaps, math.nan)
        draft.doubt(
            "source.fill",
            "Empty cells become NaN, and so does all that is no number. Write another value, or "
            "remove fill to make them errors.",
        )


def _is_missing(cell: str) -> bool:
    return cell.strip().lower() in _MISSING


def _type_of(cells: list[str], head: Head) -> str | None:
    values = [cell.strip() for cell in cells if not _is_missing(cell)]
    if head.dialect.delimiter == ";":
        values = [value.replace(",", ".") for value in values]
    if not values or not all(map(_FRACTION.fullmatch, values)):
        return None
    if all(map(_WHOLE.fullmatch, values)):
        if len(values) == len(cells):
            return "int64"
        # No integer holds a gap, and no float the largest of them.
        return "float64" if max(abs(int(value)) for value in values) <= 2**53 else None
    numbers = np.array(values, np.float64)
    is_small = np.abs(numbers).max() < 2**24
    keeps_digits = is_small and all(float(str(np.float32(each))) == each for each in numbers)
    return "float32" if keeps_digits else "float64"


def _is_mnist(top: TableTop) -> bool:
    columns = top.head.columns
    pixels = [name for name in columns if name[-1:].isdigit()]
    has_shape = len(pixels) == _MNIST_PIXELS or not top.has_header
    is_bytes = all(cell.isdecimal() and int(cell) < 256 for row in top.rows[:20] for cell in row)
    return len(columns) - _MNIST_PIXELS in (0, 1) and has_shape and is_bytes
