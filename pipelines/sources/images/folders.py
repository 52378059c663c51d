"""What lies in the folders around the pictures."""

import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from pipelines.core.errors import DataError
from pipelines.core.suffixes import IMAGE_SUFFIXES
from pipelines.storage.listing import natural_key, own_subfolders, visible_entries
from pipelines.storage.store import Store

_DOCUMENTS = (".csv", ".tsv", ".txt", ".jsonl", ".json", ".parquet", ".xml", ".yaml")


class _Contents(NamedTuple):
    subfolders: list[str]
    documents: list[str]


class Folders:
    """Lists each folder once, since one may hold a million pictures."""

    def __init__(self, store: Store) -> None:
        self.store, self._known = store, dict[str, _Contents]()

    def subfolders(self, folder: str) -> list[str]:
        return self._contents(folder).subfolders

    def documents(self, folder: str) -> list[str]:
        """The names of the tables and other text files."""
        return self._contents(folder).documents

    def class_folders(self, folder: str, levels: list[int]) -> list[str]:
        """The names that the folders at these depths give to classes."""
        found: list[list[str]] = [[]]
        for _ in range(max(levels) if self.subfolders(folder) else 0):
            found = [
                [*above, name]
                for above in found
                for name in own_subfolders(self.store, os.path.join(folder, *above))
            ]
        return ["/".join(names[level - 1] for level in levels) for names in found if names]

    def holds_pictures(self, folder: str) -> bool:
        return any(
            name.lower().endswith(IMAGE_SUFFIXES) for name in islice(self._file_names(folder), 10)
        )

    def _file_names(self, folder: str) -> Iterator[str]:
        """Those in the folder itself, then those deeper down."""
        inner = []
        for entry in self.store.list(folder):
            if not entry.is_dir() and entry.name[0] != ".":
                yield entry.name
            elif entry.is_dir() and not entry.is_symlink():
                inner.append(entry.name)
        for name in inner:
            with suppress(DataError):  # listing the files will say so, if they are needed
                yield from self._file_names(os.path.join(folder, name))

    def _contents(self, folder: str) -> _Contents:
        if folder not in self._known:
            subfolders, documents = [], []
            for entry in visible_entries(self.store, folder):
                if entry.is_dir():
                    subfolders.append(entry.name)
                elif entry.name.lower().endswith(_DOCUMENTS):
                    documents.append(entry.name)
            self._known[folder] = _Contents(sorted(subfolders, key=natural_key), sorted(documents))
        return self._known[folder]
