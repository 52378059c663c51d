"""Recognises how a folder of pictures is laid out: splits, class folders, labels and masks."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice

from pipelines.core.errors import ConfigError, DataError, listed
from pipelines.decoders.images import SUFFIXES
from pipelines.sources.split_names import is_split, spellings_of
from pipelines.storage.listing import subfolders
from pipelines.storage.store import Store

TABLE_SUFFIXES = (".csv", ".tsv")


@dataclass(frozen=True)
class FolderLayout:
    folder: str
    pictures: str
    """The folder that holds the pictures, or their class folders."""
    labels: str | None
    """A table, or a folder of label files."""
    masks: str | None


def choose_split(store: Store, folder: str, split: str) -> str:
    """The subfolder for `split` if the folder holds splits, else the folder itself."""
    names = subfolders(store, folder)
    splits = [name for name in names if is_split(name)]
    # One class may well be called "train".
    if not splits or (
        len(splits) == 1 and len(names) > 1 and not _has_folders(store, folder, splits[0])
    ):
        return folder
    if len(splits) < 2 and len(names) > 2:
        return folder
    alike = spellings_of(split)
    for name in sorted(names, key=lambda name: name != split):
        if name.lower() in alike:
            return os.path.join(folder, name)
    raise ConfigError(
        f'{folder} has no folder for the split "{split}".\nSet split to one of: {listed(splits)}.'
    )


def sibling_splits(store: Store, folder: str, split: str) -> list[str]:
    """The other splits beside a split's folder. They share its classes."""
    parent, own = os.path.split(folder)
    if not is_split(own) and own != split:
        return []
    siblings = [name for name in subfolders(store, parent) if is_split(name) and name != own]
    return [os.path.join(parent, name) for name in siblings]


def recognise(store: Store, folder: str, labels: str | None, masks: str | None) -> FolderLayout:
    """`labels` and `masks` are the user's, which may be relative to the folder."""
    inside = {name.lower(): os.path.join(folder, name) for name in subfolders(store, folder)}
    labels, masks = (
        find_beside(store, folder, labels, "labels"),
        find_beside(store, folder, masks, "masks"),
    )
    tables = sorted(
        os.path.join(folder, entry.name)
        for entry in store.list(folder)
        if entry.name.lower().endswith(TABLE_SUFFIXES) and entry.name[0] != "."
    )
    named = [table for table in tables if os.path.basename(table).lower().startswith("labels.")]
    companions = labels or masks or tables or inside.keys() & {"labels", "masks"}
    if "images" not in inside or not (companions or len(inside) == 1):
        return FolderLayout(
            folder, folder, labels or (named[0] if named and not inside else None), masks
        )
    if "labels" in inside and _holds_pictures(store, inside["labels"]):
        inside.setdefault("masks", inside.pop("labels"))
    choices = named or tables or ([inside["labels"]] if "labels" in inside else [])
    if labels is None and len(choices) > 1:
        raise ConfigError(
            f"{folder} holds several tables: {listed(map(os.path.basename, choices))}.\n"
            "Name the one with the labels in source.labels."
        )
    labels = labels or next(iter(choices), None)
    return FolderLayout(folder, inside["images"], labels, masks or inside.get("masks"))


def find_beside(store: Store, folder: str, path: str | None, option: str) -> str | None:
    if path is None:
        return None
    for candidate in (os.path.join(folder, os.path.expanduser(path)), path):
        if store.kind(candidate):
            return store.absolute(candidate)
    raise ConfigError(
        f"source.{option}: {path} does not exist.\n"
        f"Give a path from the working folder or from {folder}."
    )


def _holds_pictures(store: Store, folder: str) -> bool:
    return any(name.lower().endswith(SUFFIXES) for name in islice(_file_names(store, folder), 10))


def _file_names(store: Store, folder: str) -> Iterator[str]:
    """Those in the folder itself, then those deeper down."""
    inner = []
    for entry in store.list(folder):
        if not entry.is_dir() and entry.name[0] != ".":
            yield entry.name
        elif entry.is_dir() and not entry.is_symlink():
            inner.append(entry.name)
    for name in inner:
        with suppress(DataError):  # listing the files will say so, if they are needed
            yield from _file_names(store, os.path.join(folder, name))


def _has_folders(store: Store, folder: str, name: str) -> bool:
    return bool(subfolders(store, os.path.join(folder, name)))
