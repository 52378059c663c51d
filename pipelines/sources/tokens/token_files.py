"""The files of a `tokens` source, as runs of ids."""

from collections.abc import Iterator

import numpy as np

from pipelines.core import buffers
from pipelines.core.context import Context
from pipelines.core.protocols import Array, Indices
from pipelines.sources.tokens.layouts import read_layouts
from pipelines.sources.tokens.megatron import MegatronIndexes
from pipelines.sources.windows import Windows
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import RowTable

_TOKENS_AT_A_TIME = 1 << 22


class TokenFiles:
    """Places within a file count tokens, whatever its header and type."""

    def __init__(self, files: FileSet, dtype: str | None, check: bool, context: Context) -> None:
        self.files, self.indexes = files, MegatronIndexes(files, context)
        layouts = read_layouts(files, self.indexes, dtype, check, context)
        self.counts = np.array([each.tokens for each in layouts], np.int64)
        self.firsts = np.cumsum(self.counts) - self.counts
        """The place of each file's first token among those of all."""
        self.types = [each.dtype for each in layouts]
        self._offsets = np.array([each.offset for each in layouts], np.int64)
        self._widths = np.array([each.itemsize for each in self.types], np.int64)
        self.types_in_use = list(dict.fromkeys(each.dtype for each in layouts if each.tokens))

    @property
    def signature(self) -> str:
        return self.files.signature + (self.indexes.files.signature if len(self.indexes) else "")

    def table_of(self, windows: Windows) -> RowTable | None:
        """The quickest way to windows of one type that lie end to end."""
        if windows.stride != windows.length or len(self.types_in_use) > 1:
            return None
        length = windows.length * self.types_in_use[0].itemsize
        return self.files.reader.row_table(self._offsets, windows.counts, length)

    def rows(self, numbers: Indices, firsts: Indices, length: int) -> Array:
        """Runs of one length, as int64."""
        if len(self.types_in_use) > 1:
            return np.stack(self.runs(numbers, firsts, firsts + length))
        width = self.types_in_use[0].itemsize
        offsets = self._offsets[numbers] + firsts * width
        return self.widened(self.files.reader.gather_rows(numbers, offsets, length * width))

    def widened(self, raw: Array) -> Array:
        """Rows of bytes as int64."""
        stored = raw.view(self.types_in_use[0])
        if 8 * stored.size < buffers.LARGE_BYTES:
            return stored.astype(np.int64)
        rows = buffers.empty(stored.shape, np.int64)
        np.copyto(rows, stored, "unsafe")
        return rows

    def runs(self, numbers: Indices, firsts: Indices, stops: Indices) -> list[Array]:
        """Runs of any lengths, as int64."""
        raw = self.files.reader.gather(numbers, *self._bytes_of(numbers, firsts, stops))
        pairs = zip(raw, numbers.tolist(), strict=True)
        return [np.frombuffer(run, self.types[number]).astype(np.int64) for run, number in pairs]

    def prefetch(self, numbers: Indices, firsts: Indices, stops: Indices) -> None:
        self.files.reader.prefetch(numbers, *self._bytes_of(numbers, firsts, stops))

    def scanned(self, number: int) -> Iterator[tuple[int, Array]]:
        """All of a file in parts, each after the place of its first token."""
        dtype, count = self.types[number], self.counts.item(number)
        for first in range(0, count, _TOKENS_AT_A_TIME):
            offset = self._offsets.item(number) + first * dtype.itemsize
            length = min(_TOKENS_AT_A_TIME, count - first) * dtype.itemsize
            yield first, np.frombuffer(self.files.reader.read(number, offset, length), dtype)

    def release_files(self) -> None:
        self.files.reader.release_files()
        self.indexes.release_files()

    def _bytes_of(
        self, numbers: Indices, firsts: Indices, stops: Indices
    ) -> tuple[Indices, Indices]:
        offsets, widths = self._offsets[numbers], self._widths[numbers]
        return offsets + firsts * widths, offsets + stops * widths
