"""A remote object as a seekable file."""

import errno
import io
import os
from typing import IO, Any

from pipelines.core.errors import ConfigError, DataError
from pipelines.fetcher.objects import LARGEST_REQUEST, InFile, Object
from pipelines.storage.remote.remote_bytes import RemoteBytes
from pipelines.system.descriptors import read_into

_LEAST_FETCHED = 64 << 10


def open_remote(source: RemoteBytes, of: Object) -> IO[bytes]:
    return io.BufferedReader(_RemoteFile(source, of))


class _RemoteFile(io.RawIOBase):
    """Reads from one piece at a time. The longer it has been read in order, the more it fetches."""

    def __init__(self, source: RemoteBytes, of: Object) -> None:
        self._source, self._of, self.name = source, of, of.url
        self._position = self._run_start = self._run_stop = 0
        self._span = range(0)
        self._piece: bytes | io.FileIO = b""
        self._failure: Exception | None = None

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self._of.size)[whence]
        if position < 0:
            raise OSError(errno.EINVAL, os.strerror(errno.EINVAL))
        self._position = position
        return position

    def readall(self) -> bytes:
        start, self._position = self._position, max(self._position, self._of.size)
        return self._source.read_one(self._of, start, self._position)

    def readinto(self, buffer: Any) -> int:
        out = memoryview(buffer).cast("B")
        if self._position >= self._of.size or not len(out):
            return 0
        if not 0 <= self._position - self._run_stop <= _LEAST_FETCHED:
            self._run_start = self._position
        if self._position not in self._span:
            try:
                self._move(len(out))
            except (ConfigError, DataError) as error:
                self._failure = error
                raise
        offset, out = self._position - self._span.start, out[: self._span.stop - self._position]
        if isinstance(self._piece, bytes):
            out[:] = memoryview(self._piece)[offset : offset + len(out)]
            length = len(out)
        else:
            length = read_into(self._piece.fileno(), [out], offset)
        self._position = self._run_stop = self._position + length
        return length

    def _move(self, length: int) -> None:
        start = self._position
        ahead = max(length, _LEAST_FETCHED, min(start - self._run_start, LARGEST_REQUEST))
        reach = min(start + ahead, self._of.size)
        self._let_go()
        self._source.note_read(self._of, start)
        if self._open(InFile(self._source.path_of_whole(self._of), 0, self._of.size), 0):
            return
        for as_bytes in (False, True):
            link = self._source.links.of(self._of.url)
            first, piece = link.call("locate", self._of, start, reach, as_bytes)
            if isinstance(piece, bytes):
                self._span, self._piece = range(first, first + len(piece)), piece
                return
            if self._open(piece, first):
                return

    def _open(self, piece: InFile, first: int) -> bool:
        try:
            file = io.FileIO(piece.path)
        except FileNotFoundError:
            return False
        if os.fstat(file.fileno()).st_size != piece.length:
            file.close()
            return False
        self._span, self._piece = range(first, first + piece.length), file
        return True

    def _let_go(self) -> None:
        if not isinstance(self._piece, bytes):
            self._piece.close()
        self._span, self._piece = range(0), b""

    def close(self) -> None:
        """A library that reads through callbacks takes a failure for the end of the file."""
        self._let_go()
        super().close()
        failure, self._failure = self._failure, None
        if failure:
            raise failure
