"""The cached samples of a mix. Each source has a file of its own, which any other mix can use."""

from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from pipelines.core.protocols import Array, Indices
from pipelines.storage.cache.record_file import Full, RecordFile


class MixRecords:
    def __init__(
        self,
        origins: Callable[[Indices], tuple[Indices, Indices]],
        files: dict[int, RecordFile],
        max_bytes: int,
    ) -> None:
        self._origins, self._files, self._max_bytes = origins, files, max_bytes

    def get(self, numbers: Indices) -> list[Array | None]:
        records: list[Array | None] = [None] * len(numbers)
        for file, positions, inner in self._by_file(numbers):
            for position, record in zip(positions, file.get(inner), strict=True):
                records[position] = record
        return records

    def has(self, numbers: Indices) -> Array:
        has = np.zeros(len(numbers), bool)
        for file, positions, inner in self._by_file(numbers):
            has[positions] = file.has(inner)
        return has

    def prefetch(self, numbers: Indices) -> None:
        for file, _, inner in self._by_file(numbers):
            file.prefetch(inner)

    def put(self, numbers: Indices, records: list[Array]) -> None:
        size = sum(map(len, records))
        for file in self._files.values():
            with suppress(OSError):
                size += file.path.stat().st_size
        if size > self._max_bytes:
            raise Full(f"it has reached max_gb={self._max_bytes / 1e9:g}")
        for file, positions, inner in self._by_file(numbers):
            file.put(inner, [records[position] for position in positions])

    def release_files(self) -> None:
        for file in self._files.values():
            file.release_files()

    def _by_file(self, numbers: Indices) -> Iterator[tuple[RecordFile, list[int], Indices]]:
        parts, inner = self._origins(numbers)
        for part in np.unique(parts).tolist():
            positions = np.flatnonzero(parts == part)
            yield self._files[part], positions.tolist(), inner[positions]
