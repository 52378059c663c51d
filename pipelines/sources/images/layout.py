"""Recognises how a split's folder is laid out: class folders, labels and masks."""

import os
from dataclasses import dataclass

from pipelines.core.errors import ConfigError
from pipelines.core.urls import joined
from pipelines.sources.images.folders import Folders
from pipelines.sources.images.imagenet import KAGGLE_PICTURES
from pipelines.sources.split_names import split_in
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
    rival_tables: tuple[str, ...] = ()
    """Tables beside `images/`, of which none is clearly the one with the labels."""


def recognise(folders: Folders, folder: str, labels: str | None, masks: str | None) -> FolderLayout:
    """`labels` and `masks` are the paths that the user has given."""
    inside = {name.lower(): os.path.join(folder, name) for name in folders.subfolders(folder)}
    tables = [
        os.path.join(folder, name)
        for name in folders.documents(folder)
        if name.lower().endswith(TABLE_SUFFIXES)
    ]
    named = [table for table in tables if os.path.basename(table).lower().startswith("labels.")]
    companions = labels or masks or tables or inside.keys() & {"labels", "masks"}
    if "images" not in inside or not (companions or len(inside) == 1):
        return FolderLayout(
            folder, folder, labels or (named[0] if named and not inside else None), masks
        )
    if "labels" in inside and folders.holds_pictures(inside["labels"]):
        inside.setdefault("masks", inside.pop("labels"))
    choices = named or tables or ([inside["labels"]] if "labels" in inside else [])
    masks = masks or inside.get("masks")
    if labels is None and len(choices) > 1:
        return FolderLayout(folder, inside["images"], None, masks, tuple(choices))
    return FolderLayout(folder, inside["images"], labels or next(iter(choices), None), masks)


def folders_around(folder: str, top: str) -> list[str]:
    """A folder and those above it, as far as they belong to the data set whose path is `top`."""
    if split_in(name := os.path.basename(top)) or name.lower() == "images":
        top = os.path.dirname(top)
    top, around = min(top, folder.partition(os.sep + KAGGLE_PICTURES)[0], key=len), [folder]
    while len(around[-1]) > len(top):
        around.append(os.path.dirname(around[-1]))
    return around


def find_beside(store: Store, around: list[str], path: str | None, option: str) -> str | None:
    """A path that starts at the split's folder, the working folder, or a folder above the first."""
    if path is None:
        return None
    for start in (around[0], "", *around[1:]):
        if store.kind(candidate := joined(start, path)):
            return store.absolute(candidate)
    raise ConfigError(
        f"source.{option}: {path} does not exist.\n"
        f"Give a path from the working folder or from {around[0]}."
    )
