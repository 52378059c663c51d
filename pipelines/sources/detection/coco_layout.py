"""Finds the annotation files and the pictures of a COCO data set."""

import os
import re
from collections.abc import Iterator

from pipelines.core.errors import ConfigError, listed
from pipelines.sources.respelling import located, respellings
from pipelines.sources.split_names import SPLIT_WORDS, spellings_of
from pipelines.storage.listing import list_files, visible_entries
from pipelines.storage.store import Store

_PROBED_PICTURES = 16


def given_annotations(store: Store, root: str | None, annotations: str, split: str) -> str:
    pattern = located(store, root, annotations, split)
    option = "source.annotations"
    return _only(list_files(store, pattern, (".json",), option=option, progress=False).paths)


def found_annotations(store: Store, root: str, split: str) -> str:
    """As cocodataset.org and Roboflow lay them out."""
    if store.kind(root) != "folder":
        raise ConfigError(f"{root} is no folder.\nSet source.root to that of the data set.")
    words = "|".join(map(re.escape, spellings_of(split)))
    named = re.compile(rf"(instances_|annotations_)?({words})_?\d*(\.coco)?\.json", re.I)
    found = [
        path
        for folder in (root, os.path.join(root, "annotations"))
        for path in _entries(store, folder)
        if named.fullmatch(os.path.basename(path))
    ]
    for folder in _entries(store, root):
        if re.fullmatch(words, os.path.basename(folder), re.I):
            found += [path for path in _entries(store, folder) if _is_annotation_file(path)]
    if not found:
        there = listed(map(os.path.basename, _entries(store, root))) or "nothing"
        raise ConfigError(
            f'{root} holds no annotation files for the split "{split}", such as annotations/'
            f"instances_{split}2017.json or {split}/_annotations.coco.json. It holds {there}.\n"
            "Name the file with source.annotations, and the images' folder with source.path."
        )
    return _only(found)


def _is_annotation_file(path: str) -> bool:
    return bool(re.fullmatch(r".*(annotations|coco|labels).*\.json", os.path.basename(path), re.I))


def _entries(store: Store, folder: str) -> list[str]:
    entries = visible_entries(store, folder) if store.kind(folder) == "folder" else ()
    return sorted(os.path.join(folder, entry.name) for entry in entries)


def _only(paths: list[str]) -> str:
    if len(paths) > 1:
        raise ConfigError(
            f"There are several annotation files: {listed(paths, 4)}.\nChoose one with "
            "source.annotations, in which ${split} stands for the split."
        )
    return paths[0]


def files_of_all_splits(store: Store, annotations: str) -> list[str]:
    """Those whose paths differ from this one's by the name of the split. Training comes first."""
    found = [
        path
        for new in SPLIT_WORDS
        for old in SPLIT_WORDS
        for path in respellings(annotations, old, new)
        if _differ_near_the_end(path, annotations) and store.kind(path) == "file"
    ]
    return list(dict.fromkeys([*found, annotations]))


def _differ_near_the_end(path: str, other: str) -> bool:
    """A folder far above that is called "test" holds another data set, not another split."""
    return path.split(os.sep)[:-3] == other.split(os.sep)[:-3]


def folder_of_pictures(
    store: Store, given: str | None, root: str | None, annotations: str, names: list[str]
) -> str:
    """The given one, or else the one that holds some of the files that are named."""
    tried = [given] if given else list(dict.fromkeys(_usual_folders(root, annotations)))
    probes = names[:: -(-len(names) // _PROBED_PICTURES)]
    for folder in filter(store.kind, tried):
        is_there = (store.kind(os.path.join(folder, name)) for name in probes)
        if any(is_there) or not set(names).isdisjoint(_names_in(store, folder)):
            return folder
    raise ConfigError(
        f"{os.path.join(tried[0], names[0])} matches no file, nor do the other images that "
        f"{annotations} names.\nSet source.path to the folder at which their file_name starts."
    )


def _names_in(store: Store, folder: str) -> Iterator[str]:
    return map(os.path.basename, _entries(store, folder))


def _usual_folders(root: str | None, annotations: str) -> Iterator[str]:
    beside, name = os.path.split(annotations)
    own = re.sub(r"^(instances|annotations|person_keypoints)_", "", name.partition(".")[0])
    is_apart = os.path.basename(beside).lower() == "annotations"
    top = root or (os.path.dirname(beside) if is_apart else beside)
    for parts in ([own], ["images", own], [own, "images"]):
        yield os.path.join(top, *parts)
    for folder in (beside, top):
        yield from (folder, os.path.join(folder, "images"), os.path.join(folder, "data"))
