"""A file that a sample names, for a decoder to read."""

from typing import IO

from pipelines.core.content import Content
from pipelines.core.urls import is_url
from pipelines.storage.store import Store

_ANY_SIZE = 2**62
# A damaged header may ask for more memory than there is.
_UNCHECKED_LENGTH = 1 << 24


class StoredContent(Content):
    def __init__(self, store: Store, path: str) -> None:
        self._store, self.name = store, path

    @property
    def size(self) -> int:
        return self._store.stat(self.name).size

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        if not start and length is None:
            return next(self._store.read_files([self.name], _ANY_SIZE))
        if length is None or length > _UNCHECKED_LENGTH:
            length = min(length or _ANY_SIZE, max(0, self.size - start))
        return self._store.read_range(self.name, start, length)

    def open(self) -> IO[bytes]:
        return self._store.open(self.name)

    def local_path(self) -> str | None:
        if is_url(self.name):  # a copy in the cache could go at any time
            return None
        self._store.stat(self.name)  # a library would report a missing file in its own words
        return self._store.local_path(self.name)
