"""A fixed set of files, as they were when a source indexed them."""

import hashlib
import threading
import zlib
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import IO

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.protocols import Indices
from pipelines.core.retrying import retried
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index, index_in_memory
from pipelines.storage.store import Store
from pipelines.storage.versions import FileVersions, Paths, Stat
from pipelines.storage.visiting import for_each_file

# Saved states hold fingerprints, so these two must never change.
_PROBES, _PROBE_BYTES = 256, 4096
# In less data than this, the probes lie so close together that a cache would save nothing.
_CACHED_FROM_BYTES = 16 << 20
_PROBED_WHOLE_BYTES = 2 << 20
_PEEKS_AT_A_TIME = 4096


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
        stats: Sequence[Stat] | None = None,
    ) -> None:
        if not stats:
            store.look_up(paths)
        looked_up = stats or for_each_file(
            lambda number: store.stat(paths[number]), len(paths), f"Checking {label}", progress
        )
        self.store, self.versions = store, FileVersions(paths, looked_up)
        self.sizes, self.scattered = self.versions.sizes, scattered
        self.reader = store.reader(self.versions, scattered)
        self.is_remote = self.paths.has_urls
        table = np.stack([self.sizes, self.versions.versions, self.versions.revisions], axis=1)
        self.signature = hashlib.sha256(self.paths.buffer + table.tobytes()).hexdigest()
        """Changes whenever one of the files does."""
        self.name = self.paths.buffer
        """For the names of its indexes. It is the same whatever the cache folder."""
        self._fingerprint: str | None = None
        self._is_cached_whole = False
        """Remote files that the probes would cover with little between them are fetched at once."""

    @property
    def paths(self) -> Paths:
        return self.versions.paths

    def __len__(self) -> int:
        return len(self.sizes)

    def require_unchanged(self, number: int) -> None:
        self.versions.renewing(self._verify, number)

    def _verify(self, versions: FileVersions, number: int) -> None:
        now = self.store.stat(self.paths[number])
        versions.verify(number, now, partial(self.reader.read, number, verify=False))

    def open(self, number: int) -> IO[bytes]:
        return self.versions.renewing(self._open, number)

    def _open(self, versions: FileVersions, number: int) -> IO[bytes]:
        file = self.store.open(self.paths[number])
        try:
            self._verify(versions, number)  # afterwards, or it could be replaced in between
        except BaseException:
            file.close()
            raise
        return file

    def local_path(self, number: int) -> str:
        self.require_unchanged(number)
        return self.store.local_path(self.paths[number])

    def first_bytes(self, length: int) -> Callable[[int], bytes]:
        """A function that gives each file's, for numbers that rise. Remote ones come in bulk."""
        if not self.is_remote or self._is_cached_whole:
            return lambda number: self.reader.read(number, 0, length, verify=False)
        lock = threading.Lock()

        @lru_cache(2)
        def of_group(group: int) -> Sequence[bytes | DataError]:
            numbers = np.arange(group * _PEEKS_AT_A_TIME, len(self))[:_PEEKS_AT_A_TIME]
            return self.reader.peek(numbers, 0 * numbers, np.minimum(self.sizes[numbers], length))

        def of_file(number: int) -> bytes:
            with lock:
                found = of_group(number // _PEEKS_AT_A_TIME)[number % _PEEKS_AT_A_TIME]
            if isinstance(found, DataError):
                raise found
            return found

        return of_file

    def fingerprint(self) -> str:
        """Names the contents, wherever they lie: all sizes, and 1 MiB spread evenly over them."""
        return self._fingerprint or self.take_fingerprint()

    def take_fingerprint(self, cache_dir: Path | None = None) -> str:
        """A source calls this as it starts, since by its first checkpoint the files may be gone."""
        is_small = self.sizes.sum() < (_CACHED_FROM_BYTES if cache_dir else _PROBED_WHOLE_BYTES)
        self._is_cached_whole = bool(self.is_remote and is_small)
        cache_dir = cache_dir or (self.store.cache_dir if self.is_remote else None)
        if cache_dir and not is_small:
            path = entry_path(cache_dir, "index", "probes", self.name)
            index = cached_index(path, self.signature, self._probe, shared=self.store.shared)
        else:
            index = index_in_memory(self._probe)
        self.versions.probes, self._fingerprint = index.values.reshape(-1, 4), index.facts
        return str(index.facts)

    def _probe(self, out: IO[bytes]) -> str:
        ranges = _probed_ranges(self.sizes)
        if self._is_cached_whole:
            self.reader.fetch_soon(np.arange(len(self)), 0 * self.sizes, self.sizes)
        pieces = self._pieces(ranges)
        self.reader.release_files()
        numbers, starts, stops = ranges.T
        checksums = np.array(list(map(zlib.crc32, pieces)), np.int64)
        out.write(np.stack([numbers, starts, stops - starts, checksums], axis=1).tobytes())
        return hashlib.sha256(b"".join([self.sizes.astype("<i8").tobytes(), *pieces])).hexdigest()

    def _pieces(self, ranges: Indices) -> list[bytes]:
        """Nothing of a file that is forbidden. Reading it will say so, and may be skipped."""
        try:
            read = self.reader.gather if self._is_cached_whole else self.reader.peek
            return [_unless_forbidden(each) for each in retried(read, *ranges.T)]
        except DataError as error:
            _unless_forbidden(error)
        if len(ranges) == 1:
            return [b""]
        return [piece for one in ranges for piece in self._pieces(one[None])]


def _unless_forbidden(found: bytes | DataError) -> bytes:
    if isinstance(found, DataError) and not isinstance(found.__cause__, PermissionError):
        raise found
    return b"" if isinstance(found, DataError) else found


def _probed_ranges(sizes: Indices) -> Indices:
    """Rows of file number, start and stop. A probe goes on in the next file if its own ends."""
    ends, total = np.cumsum(sizes), int(sizes.sum())
    step = max(_PROBE_BYTES, -(-total // _PROBES))
    firsts = np.arange(0, total, step)
    lasts = np.minimum(firsts + _PROBE_BYTES, total)
    cuts = np.unique(np.concatenate([firsts, lasts, ends[ends % step < _PROBE_BYTES]]))
    is_probed = cuts[:-1] % step < _PROBE_BYTES
    starts, stops = cuts[:-1][is_probed], cuts[1:][is_probed]
    numbers = ends.searchsorted(starts, side="right")
    above = (ends - sizes)[numbers]
    return np.stack([numbers, starts - above, stops - above], axis=1)
