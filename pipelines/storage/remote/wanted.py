"""Finds out which remote bytes some samples need, by listening to a source's `read_ahead`."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.storage.remote.ranges import merged

if TYPE_CHECKING:
    from pipelines.storage.remote.remote_reader import RemoteReader


class Wanted:
    def __init__(self) -> None:
        self._ranges: dict[RemoteReader, list[Indices]] = defaultdict(list)
        self.urls: list[str] = []
        """Of files that are read whole."""
        self.read_in_part: set[object] = set()
        """The readers of files with bytes that no sample needs, such as other columns."""
        self.has_local_copies = False
        """Whether some are in files that the cache has as a whole."""

    def add(
        self, reader: "RemoteReader", numbers: Indices, starts: Indices, stops: Indices
    ) -> None:
        self._ranges[reader].append(np.stack([numbers, starts, stops]))

    @property
    def data_bytes(self) -> int:
        """Of all the remote files among which the ranges lie."""
        return sum(int(reader.remote_sizes.sum()) for reader in self._ranges)

    @property
    def is_all_local(self) -> bool:
        return self.has_local_copies and not (self._ranges or self.urls)

    def partial_lengths(self) -> Indices:
        """Of the ranges that are less than half of their file."""
        lengths = [np.empty(0, np.int64)]
        for reader, tables in self._ranges.items():
            numbers, starts, stops = np.concatenate(tables, axis=1)
            lengths.append((stops - starts)[2 * (stops - starts) < reader.sizes[numbers]])
        return np.concatenate(lengths)

    def ranges(self) -> dict["RemoteReader", Indices]:
        return {
            reader: merged(reader.sizes, *np.concatenate(tables, axis=1))
            for reader, tables in self._ranges.items()
        }


_LISTENING: ContextVar[Wanted | None] = ContextVar("wanted", default=None)


def listener() -> Wanted | None:
    return _LISTENING.get()


@contextmanager
def listening() -> Iterator[Wanted]:
    token = _LISTENING.set(wanted := Wanted())
    try:
        yield wanted
    finally:
        _LISTENING.reset(token)
