"""What a decoder reads: the bytes of one file, wherever they lie."""

import io
from typing import IO


class Content:
    """What a decoder reads: the bytes of one file, on a disk, in a bucket or in a row.

    A stored file is read only when its bytes are asked for. `Content(data)` makes one for a test.

    Attributes:
        name: Its path, or else what to call it in messages.
    """

    def __init__(self, data: bytes, name: str = "The value") -> None:
        self._data = data
        self.name = name

    @property
    def size(self) -> int:
        """Its length in bytes."""
        return len(self._data)

    def read(self, start: int = 0, length: int | None = None) -> bytes:
        """All the bytes, or `length` of them from `start`. Fewer come if the file ends first."""
        return self._data[start : None if length is None else start + length]

    def open(self) -> IO[bytes]:
        """A seekable binary file, for the caller to close."""
        return io.BytesIO(self._data)

    def local_path(self) -> str | None:
        """For a library that is faster with a path. None if the bytes are in memory or remote."""
        return None
