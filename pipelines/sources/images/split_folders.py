"""Finds the folder of a split, and those of the other splits."""

import os
from collections import defaultdict
from contextlib import suppress

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed
from pipelines.sources.images.folders import Folders
from pipelines.sources.images.imagenet import kaggle_pictures
from pipelines.sources.images.layout import TABLE_SUFFIXES
from pipelines.sources.images.options import LabelOptions
from pipelines.sources.split_names import is_split, spellings_of, split_in, usual_spelling


def choose_split(
    folders: Folders, folder: str, settled: bool, options: LabelOptions, context: Context
) -> str:
    """The subfolder for the split if the folder holds splits, else the folder itself."""
    if _holds_splits(folders, folder):
        return _plainly_named(folders, folder, settled, context)
    if kaggle := kaggle_pictures(folders.store, folder):
        return _plainly_named(folders, kaggle, settled, context)
    # With labels of their own, the pictures of all folders together make sense.
    would_be_classes = not (options.labels or options.class_level) and (
        set(options.classes or ()).isdisjoint(folders.subfolders(folder))
    )
    for inner in [folder, *_wrapped(folders, folder)] if settled or would_be_classes else ():
        if _holds_splits(folders, inner) and len(_plain_splits(folders, inner)) > 1:
            return _plainly_named(folders, inner, settled, context)
        if len(series := _series(folders.subfolders(inner))) == 1:
            (names,) = series.values()
            if settled or _hold_classes(folders, inner, names):
                return os.path.join(inner, _of_series(inner, names, context.split))
    if not settled and options.labels not in (None, "folders"):
        _tell_of_series(folders, folder, context)
    own, split = os.path.basename(folder), context.split
    if not settled and usual_spelling(own) == "train" != usual_spelling(split):
        context.doubt(
            f'The split "{split}" is read from {folder}, which is for training.\nSet source.path '
            "to the folder above it, or pass source.by_split=false if that is meant."
        )
    return folder


def plain_siblings(folders: Folders, folder: str, split: str) -> list[str]:
    """The splits beside a split's folder, if all are called just `train`, `val` and so on."""
    parent, own = os.path.split(folder)
    names = _plain_splits(folders, parent) if is_split(own) or own == split else []
    return [os.path.join(parent, name) for name in names if name != own]


def training_sibling(folders: Folders, folder: str, split: str) -> str | None:
    """`train` beside `val`, or `seg_train` beside `seg_test`."""
    parent, own = os.path.split(folder)
    if not (found := split_in("val" if own == split and not split_in(own) else own)):
        return None
    with suppress(DataError):  # the folder above need not be readable
        for name in folders.subfolders(parent):
            if name != own and split_in(name) == found._replace(split="train"):
                return os.path.join(parent, name)
    return None


def _hold_classes(folders: Folders, folder: str, names: list[str]) -> bool:
    """Whether the one for training has folders of its own. Else it may be a class itself."""
    training = [name for name in names if (found := split_in(name)) and found.split == "train"]
    return any(folders.subfolders(os.path.join(folder, name)) for name in training)


def _tell_of_series(folders: Folders, folder: str, context: Context) -> None:
    for names in _series(folders.subfolders(folder)).values():
        context.doubt(
            f'The folders {listed(names)} of {folder} are all read for the split "{context.split}".'
            "\nPass source.by_split=true to read only its own, or else source.by_split=false."
        )


def _plain_splits(folders: Folders, folder: str) -> list[str]:
    return list(filter(is_split, folders.subfolders(folder)))


def _holds_splits(folders: Folders, folder: str) -> bool:
    names, splits = folders.subfolders(folder), _plain_splits(folders, folder)
    if len(splits) != 1 or len(names) == 1:
        return bool(splits)
    # One class may well be called "train".
    return len(names) == 2 and bool(folders.subfolders(os.path.join(folder, splits[0])))


def _plainly_named(folders: Folders, folder: str, settled: bool, context: Context) -> str:
    names, splits = folders.subfolders(folder), _plain_splits(folders, folder)
    split = context.split
    alike = [name for name in names if name.lower() in spellings_of(split)]
    if not alike:
        raise _no_such_split(folder, split, splits)
    chosen = split if split in alike else alike[0]
    if len(alike) > 1 and chosen != split:
        context.doubt(
            f'{folder} has the folders {listed(alike)}, and the split "{split}" is read from '
            f"{chosen}.\nSet split to the name of the folder that is meant."
        )
    others = [name for name in names if name not in splits and name != chosen]
    if not settled and len(others) > len(splits):
        others = [name for name in others if folders.holds_pictures(os.path.join(folder, name))]
        if len(others) > len(splits):
            context.doubt(
                f"In {folder}, {listed(splits)} are taken as splits, so {listed(others)} are not "
                "read.\nPass source.by_split=false if all are classes, else source.by_split=true."
            )
    return os.path.join(folder, chosen)


def _wrapped(folders: Folders, folder: str) -> list[str]:
    """Folders further down that may hold the splits, as `data/` does on the Hugging Face hub."""
    names = folders.subfolders(folder)
    # A table beside `images/` is for all the pictures in it.
    has_table = any(name.lower().endswith(TABLE_SUFFIXES) for name in folders.documents(folder))
    if len(names) != 1 or (has_table and names[0].lower() == "images"):
        return []
    return [os.path.join(folder, names[0])]


def _series(names: list[str]) -> dict[str, list[str]]:
    """Names that differ only in their split, such as `seg_train` and `seg_test`."""
    alike = defaultdict(list)
    for name in names:
        if (found := split_in(name)) and not is_split(name):
            alike[found.pattern].append(name)
    series = {pattern: each for pattern, each in alike.items() if len(each) > 1}
    # Among many classes, "toy train" and "toy test" are two more.
    return series if 2 * sum(map(len, series.values())) >= len(names) else {}


def _of_series(folder: str, names: list[str], split: str) -> str:
    splits = {found.split: name for name in names if (found := split_in(name))}
    if usual_spelling(split) not in splits:
        raise _no_such_split(folder, split, list(splits))
    return splits[usual_spelling(split)]


def _no_such_split(folder: str, split: str, splits: list[str]) -> ConfigError:
    usual = dict.fromkeys(usual_spelling(each) if is_split(each) else each for each in splits)
    return ConfigError(
        f'{folder} has no folder for the split "{split}".\nSet split to one of: {listed(usual)}. '
        "Or pass source.by_split=false if those are no splits."
    )
