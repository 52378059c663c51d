"""A file that a sample names, for a decoder to read."""

from typing import IO

from pipelines.core.content import Content
from pipelines.storage.store import Store, unreadable

_ANY_SIZE = 2**62


class StoredContent(Content):
    def __init__(self, store: Store, path: str) -> None:
        self._store, self.name = store, path

    @property
    def size(self) -> int:
        return self._store.stat(self.name).size

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        if not start and length is None:
            return next(self._store.read_files([self.name], _ANY_SIZE))
        try:
            with self.open() as file:
                file.seek(start)
                return file.read(-1 if length is None else length)
        except OSError as error:
            raise unreadable(self.name, error) from error

    def open(self) -> IO[bytes]:
        return self._store.open(self.name)

    def local_path(self) -> str:
        self._store.stat(self.name)  # a library would report a missing file in its own words
        return self._store.local_path(self.name)
