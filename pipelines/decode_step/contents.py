"""Finds the bytes that a value stands for: its own, or those of the file that it names."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from difflib import get_close_matches
from itertools import islice
from typing import Any

import numpy as np

from pipelines.core.content import Content
from pipelines.core.errors import DataError, quoted
from pipelines.core.protocols import Column
from pipelines.core.urls import below, is_url
from pipelines.storage.store import Store
from pipelines.storage.stored_content import StoredContent

_NAMES_COMPARED = 1000


class ContentFinder:
    """`where` is the decoder's key in the config, and `field` the one that it reads."""

    def __init__(self, store: Store, root: str | None, suffix: str, field: str, where: str) -> None:
        self._store, self._suffix, self._field, self._where = store, suffix, field, where
        self.root = None if root is None else store.absolute(root)
        self._working_folder = store.absolute(".")

    def content_of(self, value: Any, folder: str | None) -> Content | None:
        """None for a value that is neither bytes nor a path. `folder` holds the sample's file."""
        name = None
        if isinstance(value, Mapping) and value.keys() == {"bytes", "path"}:
            name = value["path"]
            value = name if value["bytes"] is None else value["bytes"]
        if isinstance(value, np.ndarray) and value.dtype == np.uint8 and value.ndim == 1:
            value = value.tobytes()  # as HDF5 keeps files
        if isinstance(value, bytes | bytearray | memoryview):
            return Content(bytes(value), name or f'"{self._field}"')
        if self._suffix and isinstance(value, int | np.integer):
            value = str(value)
        if isinstance(value, str | os.PathLike):
            return StoredContent(self._store, self._path_of(os.fspath(value), folder))
        return None

    def _path_of(self, text: str, folder: str | None) -> str:
        if not text or "\0" in text:
            raise DataError(
                f'"{self._field}" is {quoted(text)}, which is no path.\n'
                "Leave such samples out with subset.where or loader.on_error=skip."
            )
        path = below(self.root or folder or self._working_folder, text + self._suffix)
        return self._store.absolute(path) if "://" in path else path

    def contents_of(self, values: Column, folders: list[str | None]) -> Iterator[Content | None]:
        """Of each value, or each item of a list, that is no bad path."""
        for value, folder in zip(values, folders, strict=True):
            for item in value if isinstance(value, list | tuple) else [value]:
                with suppress(DataError):
                    yield self.content_of(item, folder)

    def fetch_soon(self, values: Column, folders: list[str | None]) -> None:
        """The remote files of a batch, side by side. No plan may have announced them."""
        first = next(self.contents_of(values[:1], folders[:1]), None)
        if isinstance(first, StoredContent) and is_url(first.name):
            contents = self.contents_of(values, folders)
            self._store.fetch_files_soon(c.name for c in contents if isinstance(c, StoredContent))

    def missing(self, path: str, folder: str | None) -> DataError:
        start = self.root or folder or self._working_folder
        if not path.startswith(os.path.join(start, "")):
            return DataError(
                f"{path} does not exist.{self._nearest(path)}\n"
                "Put the file there, or pass loader.on_error=skip."
            )
        relative = path.removeprefix(os.path.join(start, ""))
        fix = f"Relative paths start at {start}. Set {self._where}.root to start them elsewhere."
        for other in (os.path.dirname(start), folder, self._working_folder):
            if other and self._store.kind(os.path.join(other, relative)):
                fix = f"{other} has it, so set {self._where}.root={other}"
        return DataError(f"{path} does not exist.{self._nearest(path)}\n{fix}")

    def _nearest(self, path: str) -> str:
        folder, name = os.path.split(path)
        with suppress(DataError):
            there = [entry.name for entry in islice(self._store.list(folder), _NAMES_COMPARED)]
            for stem, suffix in map(os.path.splitext, there):
                if suffix and stem == name:
                    return f" {name}{suffix} does, which {self._where}.suffix={suffix} would find."
            if nearest := get_close_matches(name, there, n=1):
                return f" The nearest name is {nearest[0]}."
        return ""
