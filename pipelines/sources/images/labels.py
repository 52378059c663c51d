"""Reads the label of each picture, as text, from class folders, a table or label files."""

import os
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed, quoted
from pipelines.core.urls import is_url
from pipelines.sources.images import imagenet
from pipelines.sources.images.label_tables import LabelTable, read_text
from pipelines.sources.images.matching import Matcher
from pipelines.sources.images.options import LabelOptions
from pipelines.sources.split_names import usual_spelling
from pipelines.sources.tables.source import MAX_ROW_BYTES
from pipelines.storage import store_for
from pipelines.storage.listing import list_files
from pipelines.storage.visiting import for_each_file

LABEL_COLUMNS = ("label", "labels", "class", "classes", "category", "tags", "target")

# A class, then the corners of a box or a polygon, of which some are fractions.
_BOX_LINE = re.compile(r"(?=.*\d\.\d)\S+(\s+-?[\d.]+(e-?\d+)?){4,}$", re.MULTILINE)


@dataclass
class TrainingLabels:
    """All that the training split numbers its classes by."""

    place: str
    texts: set[str]
    folder_names: list[str]
    """Its own class folders, if it is labelled by those."""


@dataclass
class Labels:
    place: str
    columns: dict[str, list[str]]
    """A cell for each picture. Folders and label files make one column, without a name."""
    others: list[str] = field(default_factory=list)
    """Labels that no picture here has, such as those of rows for other splits."""
    folder_names: list[str] = field(default_factory=list)
    """Those of the class folders, with pictures or without."""
    from_folders: bool = False
    training: TrainingLabels | None = None
    """For any other split, if they were found."""
    unlabelled: list[int] = field(default_factory=list)
    """The pictures that have no row or label file. Their cells are empty."""
    offered: list[str] = field(default_factory=list)
    """The names that the rows or label files have."""

    @property
    def texts(self) -> list[str]:
        return next(iter(self.columns.values()))

    @property
    def elsewhere(self) -> set[str]:
        return {*self.others, *(self.training.texts if self.training else ())}

    def only(self, numbers: list[int]) -> "Labels":
        kept = {name: [cells[at] for at in numbers] for name, cells in self.columns.items()}
        return replace(self, columns=kept, unlabelled=[])


@dataclass
class MatchedRows:
    """Which rows of a table belong to which picture."""

    first: dict[int, int]
    further: list[tuple[int, int]]
    """Pictures and rows."""
    strangers: list[int]


def from_folders(paths: list[str], folder: str, levels: list[int]) -> Labels | None:
    start = len(os.path.join(folder, ""))
    if levels == [1]:
        texts = [path[start : max(path.find(os.sep, start), 0)] for path in paths]
    else:
        split_paths = (path[start:].split(os.sep) for path in paths)
        texts = [
            "/".join(parts[level - 1] for level in levels) if len(parts) > max(levels) else ""
            for parts in split_paths
        ]
    if levels == [1] and not any(texts):
        return None
    if not all(texts):
        depth = "" if levels == [1] else f" at level {max(levels)}"
        raise DataError(
            f"{paths[texts.index('')]} lies in no class folder{depth}.\nMove it into one, set "
            "source.path to a glob that leaves it out, or pass source.labels=none for no labels."
        )
    return Labels(folder, {"": texts}, from_folders=True)


def from_files(
    matcher: Matcher, folder: str, options: LabelOptions, with_others: bool, context: Context
) -> Labels:
    """`with_others` also reads the files of other pictures."""
    store = store_for(context)
    paths = list_files(
        store, folder, (".txt", ".cls"), option="source.labels", progress=False
    ).paths

    def text_of(path: str | None) -> str:
        text = read_text(store, path, options.encoding, MAX_ROW_BYTES) if path else ""
        if options.type == "text":
            return text.strip()
        text = "\n".join(filter(None, map(str.strip, text.split("\n"))))
        if _BOX_LINE.match(text) and options.separator is None:
            raise ConfigError(
                f"{path} holds boxes, such as {quoted(text)}, which are no class names.\n"
                "For YOLO's layout pass dataset=yolo in place of source=images, or write "
                "source: {type: yolo, path: FOLDER}. "
                "source.label_type=text gives the lines as they are."
            )
        return text

    for path in paths[:8]:  # boxes are the likelier cause of whatever else is wrong
        with suppress(DataError):  # it may belong to no picture
            text_of(path)
    partners, count = matcher.partners(paths, folder), len(matcher.paths)
    texts = for_each_file(
        lambda n: text_of(partners.get(n)), count, "Labels", context.progress, remote=is_url(folder)
    )
    others = list(map(text_of, set(paths) - set(partners.values()))) if with_others else []
    unlabelled = matcher.without(partners)
    return Labels(folder, {"": list(texts)}, others, unlabelled=unlabelled, offered=paths)


def match_rows(table: LabelTable, matcher: Matcher, split: str) -> MatchedRows:
    rows, splits, split = MatchedRows({}, [], []), table.splits(), usual_spelling(split)
    for row, number in enumerate(matcher.find_all(table.names, table.path)):
        if number is None:
            rows.strangers.append(row)
        elif (first := rows.first.setdefault(number, row)) == row:
            continue
        elif not splits or splits[first] == splits[row]:
            rows.further.append((number, row))
        elif splits[row] == split:  # each split has a picture of this name
            rows.strangers.append(first)
            rows.first[number] = row
        else:
            rows.strangers.append(row)
    return rows


def from_table(
    table: LabelTable, names: list[str], rows: MatchedRows, matcher: Matcher, options: LabelOptions
) -> Labels:
    """`names` are the columns of labels."""
    labels = Labels(table.path, {}, unlabelled=matcher.without(rows.first), offered=table.names)
    row_of = [rows.first.get(number, -1) for number in range(len(matcher.paths))]
    for name in names:
        cells = [*label_cells(table, name, options), ""]
        texts = labels.columns[name] = [cells[row] for row in row_of]
        for number, row in rows.further:
            if texts[number] == cells[row]:
                continue
            if len(names) > 1 or not options.gives_classes:
                raise DataError(
                    f"{table.locate(row)}: {table.names[row]} has a second row, with another "
                    f'"{name}".\nFor a sample of each row, make the table the source, with '
                    f"decode: {{image: {{from: {table.name_column}}}}}."
                )
            texts[number] += "\n" + cells[row]  # a row for each of its classes
        labels.others += {cells[row] for row in rows.strangers}
    return labels


def label_cells(table: LabelTable, column: str, options: LabelOptions) -> list[str]:
    cells = table.cells(column)
    if column == imagenet.BOXES_COLUMN and options.gives_classes:
        return list(map(imagenet.classes_of_boxes, cells))
    return cells


def label_columns(table: LabelTable, options: LabelOptions, context: Context) -> list[str]:
    """None of them, if the table is wanted for its other columns and has no labels."""
    option = "source.label_column"
    if chosen := options.column:
        names = chosen if isinstance(chosen, list) else [chosen]
        return [table.column_named(name, option) for name in names]
    usual = table.those_of(LABEL_COLUMNS)
    if len(usual) > 1:
        context.doubt(
            f'Of the columns {listed(usual)} of {table.path}, "{usual[0]}" is taken as the label.\n'
            f"Set {option} to the one that is meant."
        )
    if usual or (options.columns and not options.type):
        return usual[:1]
    if os.path.basename(table.path) == imagenet.TINY_ANNOTATIONS:
        return table.other_columns[:1]
    if len(table.other_columns) > 1:
        raise ConfigError(
            f"It is not clear which column of {table.path} holds the labels.\nSet {option} to one "
            f"or a list of: {listed(table.other_columns)}. "
            "source.columns=all makes a field of each."
        )
    return [table.column_named(table.only_other_column(), option)]
