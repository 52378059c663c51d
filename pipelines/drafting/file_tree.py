"""The files under a path, or a sample of them if they are many."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import islice
from typing import TypeVar

from pipelines.core.errors import ConfigError, suggest
from pipelines.core.urls import is_url, is_web
from pipelines.drafting.kinds import is_document, kind_of
from pipelines.drafting.names import split_word
from pipelines.storage.listing import natural_key, own_subfolders, visible_entries
from pipelines.storage.store import Store

MOST_ENTRIES_OF_A_FOLDER = 200_000
MOST_FILES_OF_A_FOLDER = 2000
MOST_FOLDERS_OF_A_LEVEL = 64
_MOST_SUFFIXES = 20
_DEEPEST = 10

_Item = TypeVar("_Item")


@dataclass
class FileTree:
    """Names start at `root`, and are joined by "/"."""

    store: Store
    root: str
    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    """Also those that were not entered."""
    is_whole: bool = True
    """Whether these are all, and not a sample."""
    only_file: str | None = None
    """The path that was given, if it is a file's. A URL may go on after the name."""

    def path(self, name: str = "") -> str:
        if self.only_file and name == self.files[0]:
            return self.only_file
        return os.path.join(self.root, name) if name else self.root

    def size(self, name: str) -> int:
        return self.store.stat(self.path(name)).size

    def of_kind(self, *kinds: str) -> list[str]:
        return [name for kind in kinds for name in self.by_kind.get(kind, ())]

    @cached_property
    def by_kind(self) -> dict[str, list[str]]:
        """Without documents such as a README, unless one was asked for."""
        kinds = defaultdict(list)
        for name in self.files:
            if self.only_file or not is_document(name):
                kinds[kind_of(name)].append(name)
        return dict(kinds)


def list_tree(store: Store, given: str) -> FileTree:
    path = store.absolute(given)
    kind = store.kind(path)
    if kind is None:
        raise ConfigError(f"{path} does not exist.\n{_instead_of(store, path)}")
    if kind == "file":
        folder, name = os.path.split(path.partition("?")[0] if is_web(path) else path)
        return FileTree(store, folder, [name], only_file=path)
    tree, level = FileTree(store, path), [""]
    for _ in range(_DEEPEST):
        share = max(1, MOST_FOLDERS_OF_A_LEVEL // max(1, len(level)))
        inner = [_add_folder(tree, folder) for folder in level]
        if sum(map(len, inner)) > MOST_FOLDERS_OF_A_LEVEL:
            inner, tree.is_whole = [_some_folders(each, share) for each in inner], False
        level = spread([name for names in inner for name in names], 2 * MOST_FOLDERS_OF_A_LEVEL)
        _list_side_by_side(tree, level)
    tree.is_whole &= not level
    tree.files.sort(key=natural_key)
    return tree


def spread(items: Sequence[_Item], count: int) -> list[_Item]:
    """At most so many, from the first to the last."""
    if len(items) <= count or count == 1:
        return list(items[:count])
    return [items[at * (len(items) - 1) // (count - 1)] for at in range(count)]


def _add_folder(tree: FileTree, folder: str) -> list[str]:
    """Gives its subfolders."""
    path, prefix = tree.path(folder), f"{folder}/" if folder else ""
    entries = list(islice(visible_entries(tree.store, path), MOST_ENTRIES_OF_A_FOLDER))
    files = sorted(entry.name for entry in entries if not entry.is_dir())
    inner = [entry for entry in entries if entry.is_dir()]
    names = sorted((entry.name for entry in inner), key=natural_key)
    if any(entry.is_symlink() for entry in inner):
        names = own_subfolders(tree.store, path)
    if len(files) > MOST_FILES_OF_A_FOLDER or len(entries) == MOST_ENTRIES_OF_A_FOLDER:
        files, tree.is_whole = _some_files(files), False
    tree.files += [prefix + name for name in files]
    tree.folders += [prefix + name for name in names]
    return [prefix + name for name in names]


def _some_files(names: list[str]) -> list[str]:
    """The first have their partners among the first of other folders. The rest show the splits."""
    by_suffix = defaultdict(list)  # or a lone table among many images would be missed
    for name in names:
        by_suffix[os.path.splitext(name)[1]].append(name)
    commonest = sorted(by_suffix.values(), key=len, reverse=True)[:_MOST_SUFFIXES]
    first = MOST_FILES_OF_A_FOLDER * 3 // 4
    rest = MOST_FILES_OF_A_FOLDER - first
    return [name for each in commonest for name in (*each[:first], *spread(each[first:], rest))]


def _some_folders(names: list[str], count: int) -> list[str]:
    splits = [name for name in names if split_word(name.rpartition("/")[2])]
    return list(dict.fromkeys([*spread(splits, 8), *spread(names, count)]))


def _list_side_by_side(tree: FileTree, folders: list[str]) -> None:
    """A store answers each request slowly, but many at once."""
    if folders and is_url(tree.root):
        levels = zip(*(folder.split("/") for folder in folders), strict=True)
        patterns = [re.compile("|".join(map(re.escape, set(names)))) for names in levels]
        tree.store.list_below(tree.root, patterns, deep=False)


def _instead_of(store: Store, path: str) -> str:
    fix, (folder, name) = "Give one folder, file or URL, and no glob.", os.path.split(path)
    if is_url(path) or store.kind(folder) != "folder":
        return fix
    beside = [entry.name for entry in islice(visible_entries(store, folder), 1000)]
    return f"{fix} {suggest(name, sorted(beside), most=5)}" if beside else fix
