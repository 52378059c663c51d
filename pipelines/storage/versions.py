"""Files as they were when a source indexed them, and the judging of whether one has changed."""

import os
import zlib
from collections.abc import Callable, Iterable, Sequence
from itertools import chain
from typing import Any, NamedTuple, TypeVar

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.protocols import Indices
from pipelines.core.urls import is_url

T = TypeVar("T")

_MOST_RENEWALS = 3


class Stat(NamedTuple):
    size: int
    version: int
    """Changes with the contents. A file that has another by now is refused."""
    revision: int
    """Changes also where `version` was set back, or with the metadata. Caches go by it."""
    identity: int = 0
    """Changes when another file takes this one's name. On some network drives, at any time."""


class Located(NamedTuple):
    path: str
    stat: Stat


class Paths:
    """Many paths in one buffer, which forked workers share and a list of strings would not be."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.buffer = os.fsencode("\0".join(["", *paths, ""]))
        self._gaps = np.flatnonzero(np.frombuffer(self.buffer, np.uint8) == 0)

    def __len__(self) -> int:
        return len(self._gaps) - 1

    @property
    def has_urls(self) -> bool:
        return b"://" in self.buffer and any(is_url(self[number]) for number in range(len(self)))

    def __getitem__(self, number: int) -> str:
        return os.fsdecode(self.raw(number))

    def raw(self, number: int) -> bytes:
        return self.buffer[self._gaps.item(number) + 1 : self._gaps.item(number + 1)]


class FileVersions:
    """Numbered files. Those in `remakers` are copies, which can be made again if they are lost."""

    def __init__(self, paths: Sequence[str], stats: Iterable[Stat]) -> None:
        self.paths = Paths(paths)
        table = np.fromiter(chain.from_iterable(stats), np.int64).reshape(-1, len(Stat._fields))
        self.sizes, self.versions, self.revisions, self._identities = table.T.copy()
        self.probes: Indices = np.empty((0, 4), np.int64)
        """Rows of file number, offset, length and CRC, for the ranges that were fingerprinted."""
        self.remakers: dict[int, Callable[[], Located]] = {}

    def stat(self, number: int) -> Stat:
        columns = self.sizes, self.versions, self.revisions, self._identities
        return Stat(*(column.item(number) for column in columns))

    def verify(self, number: int, now: Stat, read: Callable[[int, int], bytes]) -> None:
        """Refuses a file that has changed. `read(offset, length)` gives its present bytes.

        A new revision alone may come from chmod or a hard link, or from other contents under the
        old time. It passes if this is still the same file, and its probes read as they did.
        """
        then = self.stat(number)
        if (now.size, now.version) != (then.size, then.version):
            raise changed(self.paths[number])
        if now.revision != then.revision:
            probes = self.probes[self.probes[:, 0] == number].tolist()
            if now.identity != then.identity or any(
                zlib.crc32(read(offset, length)) != crc for _, offset, length, crc in probes
            ):
                raise changed(self.paths[number])
            self.revisions[number] = now.revision

    def renewing(self, use: Callable[..., T], number: int, *arguments: Any) -> T:
        """`use(self, number, ...)`, and again once a copy that was lost has been made anew."""
        for _ in range(_MOST_RENEWALS if number in self.remakers else 0):
            try:
                return use(self, number, *arguments)
            except (OSError, DataError):
                pass
            self._renew(number)
        return use(self, number, *arguments)

    def _renew(self, number: int) -> None:
        path, now = self.remakers[number]()
        if now.size != self.sizes[number]:
            raise changed(self.paths[number])
        if path != self.paths[number]:
            paths = [self.paths[each] for each in range(len(self.paths))]
            self.paths = Paths([*paths[:number], path, *paths[number + 1 :]])
        _, self.versions[number], self.revisions[number], self._identities[number] = now


def changed(path: str) -> DataError:
    return DataError(
        f"{path} has changed since it was indexed.\n"
        "Build the loader again, and do not write to the data while it is being read."
    )
