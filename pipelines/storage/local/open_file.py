"""One local file, open for the length of a `with` block. Every read of a range ends up here."""

import os
from itertools import repeat
from typing import Self

from pipelines.storage.store import FileVersions, changed, unreadable
from pipelines.system import descriptors


class OpenFile:
    """Refuses a file that has changed, and names the file in any error of the system."""

    def __init__(self, files: FileVersions, number: int, verify: bool = True) -> None:
        self._files, self._number, self._verify = files, number, verify
        self.size = files.sizes.item(number)

    def __enter__(self) -> Self:
        try:
            self.descriptor = descriptors.open_for_reading(self._files.paths.raw(self._number))
        except OSError as error:
            raise unreadable(self._path, error) from error
        if self._verify:
            try:
                self._require_unchanged()
            except BaseException as error:
                self.__exit__(type(error), error, None)
                raise
        return self

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        os.close(self.descriptor)
        if isinstance(error, OSError):
            raise unreadable(self._path, error) from error

    @property
    def _path(self) -> str:
        return self._files.paths[self._number]

    def _require_unchanged(self) -> None:
        now = os.fstat(self.descriptor)
        if now.st_size != self.size or now.st_mtime_ns != self._files.versions.item(self._number):
            raise changed(self._path)

    def read(self, offset: int, length: int) -> bytes:
        """`length` bytes, or as many as the file has."""
        length, data = min(length, self.size - offset), b""
        while len(data) < length:
            more = descriptors.read_at(self.descriptor, length - len(data), offset + len(data))
            if not more:
                raise changed(self._path)
            data += more
        return data

    def read_each(self, offsets: list[int], lengths: list[int]) -> list[bytes]:
        ranges = list(map(descriptors.read_at, repeat(self.descriptor), lengths, offsets))
        if sum(map(len, ranges)) < sum(lengths):  # a read may stop short
            return list(map(self.read, offsets, lengths))
        return ranges

    def read_into(self, out: memoryview, offset: int) -> None:
        while len(out):
            count = descriptors.read_into(self.descriptor, out, offset)
            if not count:
                raise changed(self._path)
            out, offset = out[count:], offset + count
