"""A fixed set of files, as they were when a source indexed them."""

import hashlib
from collections.abc import Sequence
from itertools import chain
from typing import IO

import numpy as np

from pipelines.storage.store import FileVersions, Paths, Stat, Store, changed
from pipelines.storage.visiting import for_each_file

# Saved states hold fingerprints, so these two must never change.
_PROBES, _PROBE_BYTES = 256, 4096


class FileSet:
    """Files by number. One that has changed since the set was made is refused, not read."""

    def __init__(
        self,
        store: Store,
        paths: Sequence[str],
        *,
        label: str = "",
        progress: bool = False,
        scattered: bool = False,
    ) -> None:
        self.store, self.paths = store, Paths(paths)
        stats = for_each_file(
            lambda number: store.stat(paths[number]), len(paths), f"Checking {label}", progress
        )
        table = np.fromiter(chain.from_iterable(stats), np.int64).reshape(-1, len(Stat._fields))
        self.sizes, self._versions, _ = table.T.copy()
        self.reader = store.reader(FileVersions(self.paths, self.sizes, self._versions), scattered)
        self.signature = hashlib.sha256(self.paths.buffer + table.tobytes()).hexdigest()
        """Changes whenever one of the files does."""

    def __len__(self) -> int:
        return len(self.paths)

    def require_unchanged(self, number: int) -> None:
        now = self.store.stat(self.paths[number])
        if now.size != self.sizes.item(number) or now.version != self._versions.item(number):
            raise changed(self.paths[number])

    def open(self, number: int) -> IO[bytes]:
        self.require_unchanged(number)
        return self.store.open(self.paths[number])

    def local_path(self, number: int) -> str:
        return self.store.local_path(self.paths[number])

    def fingerprint(self) -> str:
        """Names the contents, wherever they lie: all sizes, and 1 MiB spread evenly over them."""
        digest = hashlib.sha256(self.sizes.astype("<i8").tobytes())
        ends = np.cumsum(self.sizes)
        total = int(ends[-1])
        for position in range(0, total, max(_PROBE_BYTES, -(-total // _PROBES))):
            stop = min(total, position + _PROBE_BYTES)
            while position < stop:
                number = int(np.searchsorted(ends, position, side="right"))
                offset = position - int(ends[number] - self.sizes[number])
                data = self.reader.read(number, offset, stop - position)
                digest.update(data)
                position += len(data)
        return digest.hexdigest()
