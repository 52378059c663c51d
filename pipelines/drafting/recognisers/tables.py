"""Delimited text."""

import re
from functools import cache, partial

from pipelines.core.errors import listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import doubt_encoding
from pipelines.drafting.kinds import kind_of
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.path_columns import decode_paths
from pipelines.drafting.recognisers.table_top import TableTop, table_top
from pipelines.drafting.recognisers.table_types import write_types
from pipelines.drafting.recognisers.values import judge_values
from pipelines.drafting.yaml_writing import inline

_MNIST_PIXELS = 28 * 28


def draft_tables(tree: FileTree, names: list[str]) -> Draft:
    top_of = cache(partial(table_top, tree))
    choice = choose_files(tree, names, lambda name: map(str.lower, top_of(name).head.columns))
    tops = [top_of(name) for name in choice.first_of_each_split]
    top, columns = tops[0], tops[0].head.columns
    is_mnist = _is_mnist(top)
    kind = "csv" if kind_of(choice.first) == "csv" else "tsv"
    draft = from_preset("mnist_csv") if is_mnist else new_draft("A table", kind)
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
    paths = decode_paths(draft, tree, choice.first, rows)
    write_types(draft, tops, paths)
    judge_values(draft, rows)
    draft.explain("source", f"Columns: {listed(map(inline, columns), 12)}")
    return draft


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


def _is_mnist(top: TableTop) -> bool:
    columns = top.head.columns
    pixels = [name for name in columns if name[-1:].isdigit()]
    has_shape = len(pixels) == _MNIST_PIXELS or not top.has_header
    is_bytes = all(cell.isdecimal() and int(cell) < 256 for row in top.rows[:20] for cell in row)
    return len(columns) - _MNIST_PIXELS in (0, 1) and has_shape and is_bytes
