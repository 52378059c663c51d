"""Reads the label of each picture, as text, from class folders, a table or label files."""

import os
from dataclasses import dataclass, replace

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted, listed, quoted, suggest
from pipelines.core.progress import notice
from pipelines.sources.images.layout import FolderLayout
from pipelines.sources.images.matching import Matcher
from pipelines.sources.tables.head import TableOptions
from pipelines.sources.tables.source import MAX_ROW_BYTES
from pipelines.sources.tables.table import Table, find_columns
from pipelines.storage import store_for
from pipelines.storage.listing import list_files
from pipelines.storage.store import Store
from pipelines.storage.visiting import for_each_file

_LABEL_COLUMNS = ("label", "labels", "class", "classes", "category", "tags", "target")


@dataclass
class Labels:
    texts: list[str]
    """One for each picture."""
    others: list[str]
    """Labels that no picture here has: empty class folders, or rows for other splits."""
    from_folders: bool = False


def from_folders(paths: list[str], folder: str, classes: list[str]) -> Labels | None:
    skipped = len(os.path.join(folder, ""))
    texts = [
        path[skipped:].partition(os.sep)[0] if os.sep in path[skipped:] else "" for path in paths
    ]
    if not any(texts):
        return None
    if not all(texts):
        raise DataError(
            f"{paths[texts.index('')]} lies in no class folder, though other pictures do.\n"
            "Move it into one, or set source.path to a glob that leaves it out."
        )
    return Labels(texts, classes, from_folders=True)


def from_files(matcher: Matcher, folder: str, context: Context) -> Labels:
    store = store_for(context)
    paths = list_files(
        store, folder, (".txt", ".cls"), option="source.labels", progress=False
    ).paths
    partners = matcher.partners(paths, folder)
    require_all(matcher, set(partners), f"label file in {folder}")
    read = for_each_file(
        lambda n: _text(store, partners[n]), len(partners), "Labels", context.progress
    )
    return Labels(list(read), [])


def _text(store: Store, path: str) -> str:
    (data,) = store.read_files([path], MAX_ROW_BYTES)
    try:
        text = data.decode("utf-16" if data[:2] in (b"\xff\xfe", b"\xfe\xff") else "utf-8-sig")
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text.\nSave it as UTF-8.") from None
    return "\n".join(filter(None, map(str.strip, text.replace("\r", "\n").split("\n"))))


def from_table(
    matcher: Matcher, layout: FolderLayout, column: str | None, complete: bool, context: Context
) -> Labels:
    """If `complete`, the table is for these pictures alone and may name no other."""
    assert layout.labels is not None
    table, columns = _read_table(layout.labels, matcher, context)
    # With pictures called 0.jpg and 1.jpg, the labels 0 and 1 are names too, but few.
    known = [sum(map(matcher.knows, set(cells))) for cells in columns]
    if not any(known):
        raise DataError(
            f"No column of {layout.labels} names a picture such as {matcher.paths[0]}.\n"
            "Give the table a column of file names, or set source.labels to another table."
        )
    name_at = known.index(max(known))
    label_at = _label_column(table.columns, name_at, column, layout.labels)

    texts: dict[int, str] = {}
    strangers = []
    for row, (name, cell) in enumerate(zip(columns[name_at], columns[label_at], strict=True)):
        number, text = matcher.find(name, layout.labels), cell.strip()
        if number is None:
            strangers.append(row)
        elif texts.setdefault(number, text) != text:  # a row for each of its classes
            texts[number] += "\n" + text
    require_all(matcher, set(texts), f"row in {layout.labels}")
    if strangers and complete:
        raise DataError(
            f"{table.locate(strangers[0])}: {quoted(columns[name_at][strangers[0]])} is not in "
            f"{layout.pictures} ({counted(len(strangers), 'such row')}).\n"
            "Restore the picture, or remove its row."
        )
    if strangers:
        notice(f"{layout.labels}: {counted(len(strangers), 'row')} for other pictures left unused.")
    others = [columns[label_at][row].strip() for row in strangers]
    return Labels([texts[number] for number in range(len(texts))], others)


def _read_table(path: str, matcher: Matcher, context: Context) -> tuple[Table, list[list[str]]]:
    def read(names: list[str] | None) -> Table:
        delimiter = "," if path.lower().endswith(".csv") else "\t"
        options = TableOptions(delimiter, None, "auto", names, None, MAX_ROW_BYTES)
        return Table([path], options, None, replace(context, progress=False))

    table = read(None)
    if any(map(matcher.knows, table.columns)):  # the first line is no header
        table = read([f"column_{number + 1}" for number in range(len(table.columns))])
    else:
        table.tell_assumptions()
    if not table.numbering.size:
        raise DataError(f"{path} has no rows.\nSet source.labels to the table with the labels.")
    ((_, _, columns),) = table.select(table.columns, True).read(np.arange(table.numbering.size))
    return table, columns


def _label_column(columns: list[str], name_at: int, chosen: str | None, path: str) -> int:
    candidates = [chosen] if chosen else _LABEL_COLUMNS
    for at in find_columns(candidates, columns):
        if at is not None and at != name_at:
            return at
    rest = [column for at, column in enumerate(columns) if at != name_at]
    if chosen:
        raise ConfigError(f'source.label_column: {path} has no "{chosen}". {suggest(chosen, rest)}')
    if len(rest) != 1:
        raise ConfigError(
            f"It is not clear which column of {path} holds the labels.\n"
            f"Set source.label_column to one of: {listed(rest or columns)}."
        )
    return columns.index(rest[0])


def require_all(matcher: Matcher, found: set[int], what: str) -> None:
    if missing := [path for number, path in enumerate(matcher.paths) if number not in found]:
        more = f" Nor have {len(missing) - 1:,} more pictures." if len(missing) > 1 else ""
        raise DataError(f"{missing[0]} has no {what}.{more}\nAdd it, or remove the picture.")
