"""The options `types` and `fill` of a table."""

import math
import re
from collections import Counter

from pipelines.core.errors import counted, listed
from pipelines.drafting.draft import Draft
from pipelines.drafting.recognisers.table_cells import is_missing, type_of
from pipelines.drafting.recognisers.table_top import TableTop
from pipelines.drafting.yaml_writing import inline

_MOST_TYPES_LISTED = 20
# A later row may well start with a zero, which a number would lose.
_CODE = re.compile(r"(.*[_ ])?(zip|(zip|post|postal)[_ ]?code|phone|isbn|ean|upc)", re.IGNORECASE)


def write_types(draft: Draft, tops: list[TableTop], text_columns: list[str]) -> None:
    cells: dict[str, list[str]] = {}
    for top in tops:
        for name, column in zip(top.head.columns, zip(*top.rows, strict=True), strict=False):
            cells.setdefault(name, []).extend(column)
    delimiter = tops[0].head.dialect.delimiter
    found = {name: type_of(each, delimiter) for name, each in cells.items()}
    text_columns = [*text_columns, *filter(_CODE.fullmatch, cells)]
    types = {name: kind for name, kind in found.items() if kind and name not in text_columns}
    texts = {name: each for name, each in cells.items() if not found[name]}
    _doubt_near_numbers(draft, texts, delimiter)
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
        "fit is an error, unless fill has its column: write float64 or str for it then. float32 "
        "keeps about 7 digits, and a number loses leading zeros. Other columns stay text.",
    )
    gaps = [name for name in shared if found[name] and any(map(is_missing, cells[name]))]
    if gaps:
        draft.source["fill"] = dict.fromkeys(gaps, math.nan)
        draft.doubt(
            "source.fill",
            "Empty cells become NaN, and so does all that is no number. Write another value, or "
            "remove fill to make them errors.",
        )


def _doubt_near_numbers(draft: Draft, texts: dict[str, list[str]], delimiter: str) -> None:
    """A line of totals or a thousands separator keeps a whole column from being numbers."""
    spoilers = {}
    for name, cells in texts.items():
        filled = [cell for cell in cells if not is_missing(cell)]
        others = [cell for cell in filled if not type_of([cell], delimiter)]
        if others and 2 * len(others) <= len(filled):
            spoilers[name] = others[0][:30]
    if spoilers:
        found = listed(f"{inline(name)} has {inline(cell)}" for name, cell in spoilers.items())
        draft.doubt(
            "source.types",
            f"Some columns are mostly numbers, but stay text: {found}. For numbers, mend such "
            "cells, or give the column a type in types and a value for them in fill.",
        )
