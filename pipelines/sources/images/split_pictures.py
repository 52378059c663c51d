"""Picks the pictures of a split from a folder that holds those of several."""

import os

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted, listed
from pipelines.sources.images.label_tables import read_table
from pipelines.sources.images.matching import Matcher
from pipelines.sources.images.options import SplitTable
from pipelines.sources.split_names import mixed_splits, split_of_path, usual_spelling


def tell_of_mixed_splits(paths: list[str], folder: str, context: Context) -> None:
    if splits := mixed_splits(paths, folder):
        context.doubt(
            f"The names under {folder} carry the splits {listed(splits)}, and all are read for "
            f'the split "{context.split}".\nPass source.by_split=true to read only its own, or '
            "source.by_split=false if all are meant."
        )


def by_names(paths: list[str], folder: str, context: Context) -> list[str]:
    start = len(os.path.join(folder, ""))
    splits = [split_of_path(path[start:]) for path in paths]
    if set(splits) <= {None, "train"}:  # data without splits is for training
        splits = ["train"] * len(paths)
    if None in splits:
        raise DataError(
            f"{paths[splits.index(None)]} has no split in its name "
            f"({counted(splits.count(None), 'such image')}).\n"
            "Pass source.by_split=false to read all, or set source.path to a glob for the split."
        )
    return _of_split(paths, splits, f"The names under {folder}", context.split)


def by_table(
    matcher: Matcher, path: str, option: SplitTable, encoding: str | None, context: Context
) -> list[str]:
    table = read_table(path, matcher, encoding, context)
    column = option.column or table.split_column() or table.only_other_column()
    cells = table.cells(table.column_named(column, "source.by_split.column"))
    meaning = {str(number): name for number, name in enumerate(option.names or ())}
    splits: dict[int, str] = {}
    spelled = {cell: usual_spelling(meaning.get(cell, cell)) for cell in set(cells)}
    for row, number in enumerate(matcher.find_all(table.names, path)):
        split = spelled[cells[row]]
        if number is not None and splits.setdefault(number, split) != split:
            raise DataError(
                f"{table.locate(row)}: {table.names[row]} is in {splits[number]} and {split}.\n"
                "Give each image one split."
            )
    if len(splits) < len(matcher.paths):
        fix = "Add it, or set source.path to a glob that leaves the image out."
        raise matcher.unpaired(matcher.without(splits), f"row in {path}", table.names, fix)
    in_order = [splits[number] for number in range(len(splits))]
    return _of_split(matcher.paths, in_order, f"The rows of {path}", context.split)


def _of_split(
    paths: list[str], splits: list[str] | list[str | None], whose: str, split: str
) -> list[str]:
    wanted = usual_spelling(split)
    if own := [path for path, each in zip(paths, splits, strict=True) if each == wanted]:
        return own
    known = sorted(set(map(str, splits)))
    fix = f"Set split to one of: {listed(known)}. Or pass source.by_split=false to read all."
    if all(map(str.isdigit, known)):
        fix = f"Say what {listed(known)} stand for, such as source.by_split.names=[train,val,test]."
    raise ConfigError(f'{whose} give no image to the split "{split}".\n{fix}')
