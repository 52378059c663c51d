"""Gathers spans of any length, such as the rows of a table.

These are read, not mapped, so the memory of the process does not grow with the text.
"""

import os
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.storage.file_set import Files, unreadable

CHUNK_BYTES = 4 << 20
_LARGEST_GAP = 4096


class _Chunk(NamedTuple):
    file: int
    start: int
    data: bytes


class SpanReader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._chunk = _Chunk(-1, 0, b"")

    def __reduce__(self) -> tuple[Any, ...]:
        return SpanReader, (self._files,)

    def gather(self, numbers: Indices, starts: Indices, stops: Indices) -> list[bytes]:
        """The bytes from each start to each stop of each file."""
        if not len(numbers):
            return []
        if (numbers == numbers[0]).all():
            return self._gather_one(int(numbers[0]), starts, stops)
        spans = [b""] * len(numbers)
        by_file = np.argsort(numbers, kind="stable")
        for group in np.split(by_file, np.flatnonzero(np.diff(numbers[by_file])) + 1):
            read = self._gather_one(int(numbers[group[0]]), starts[group], stops[group], False)
            for position, span in zip(group.tolist(), read, strict=True):
                spans[position] = span
        return spans

    def _gather_one(
        self, number: int, starts: Indices, stops: Indices, may_run_on: bool = True
    ) -> list[bytes]:
        gaps = starts[1:] - stops[:-1]
        if may_run_on and ((gaps >= 0) & (gaps <= _LARGEST_GAP)).all():
            _, at, data = self._chunk_with(number, int(starts[0]), int(stops[-1]))
            edges = zip((starts - at).tolist(), (stops - at).tolist(), strict=True)
            return [data[start:stop] for start, stop in edges]
        lengths = (stops - starts).tolist()
        descriptor = self._files.open(number)
        try:
            spans = list(map(os.pread, [descriptor] * len(lengths), lengths, starts.tolist()))
            if sum(map(len, spans)) < sum(lengths):  # a read may stop short
                wanted = zip(starts.tolist(), lengths, strict=True)
                spans = [self._files.read_open(number, descriptor, *span) for span in wanted]
            return spans
        except OSError as error:
            raise unreadable(self._files.paths[number], error) from error
        finally:
            os.close(descriptor)

    def _chunk_with(self, number: int, start: int, stop: int) -> _Chunk:
        """Reads far ahead when a request carries on from the one before, and else just enough."""
        chunk = self._chunk
        end = chunk.start + len(chunk.data)
        carries_on = chunk.file == number and chunk.start <= start <= end + _LARGEST_GAP
        if not carries_on or stop > end:
            length = max(stop - start, CHUNK_BYTES if carries_on else 0)
            chunk = self._chunk = _Chunk(number, start, self._files.read(number, start, length))
        return chunk
