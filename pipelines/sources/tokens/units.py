"""What a sample of a `tokens` source is: a window, or a document."""

from typing import IO

import numpy as np

from pipelines.core.context import Context
from pipelines.core.progress import bar
from pipelines.core.protocols import Columns, Indices
from pipelines.sources.tokens.boundaries import AtDelimiter, Boundaries
from pipelines.sources.tokens.token_files import TokenFiles
from pipelines.sources.windows import Windows
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index

_INDEX_VERSION = 1


class TokenWindows:
    """Each method takes the numbers of files, and of samples within them."""

    def __init__(self, tokens: TokenFiles, windows: Windows, boundaries: Boundaries | None) -> None:
        self._tokens, self._windows, self._boundaries = tokens, windows, boundaries
        self.counts, self.name = windows.counts, windows.fingerprint()
        self._table = tokens.table_of(windows)

    def extents(self, files: Indices, numbers: Indices) -> tuple[Indices, Indices]:
        firsts = numbers * self._windows.stride
        return firsts, firsts + self._windows.length

    def lengths(self) -> Indices:
        return np.full(self.counts.sum(), self._windows.length)

    def read(self, files: Indices, numbers: Indices) -> Columns:
        firsts = numbers * self._windows.stride
        if self._table:
            ids = self._tokens.widened(self._table.take(files, numbers))
        else:
            ids = self._tokens.rows(files, firsts, self._windows.length)
        if self._boundaries is None or not len(ids):
            return {"input_ids": ids}
        row_edges = np.arange(len(ids) + 1) * ids.shape[1]
        edges = np.union1d(self._boundaries.in_windows(files, firsts, ids), row_edges)
        starts, sizes = edges[:-1], np.diff(edges)
        segments = np.arange(1, len(edges)) - edges.searchsorted(starts - starts % ids.shape[1])
        return {
            "input_ids": ids,
            "position_ids": (np.arange(ids.size) - np.repeat(starts, sizes)).reshape(ids.shape),
            "segment_ids": np.repeat(segments, sizes).reshape(ids.shape),
        }

    def release_files(self) -> None:
        pass


class TokenDocuments:
    """With the same methods. Their edges are found once, and kept in the cache folder."""

    def __init__(self, tokens: TokenFiles, boundaries: Boundaries, context: Context) -> None:
        self._tokens, self.name, files = tokens, boundaries.name, tokens.files

        def build(out: IO[bytes]) -> list[int]:
            counts, shown = [], context.progress
            scanned = range(len(files) if isinstance(boundaries, AtDelimiter) else 0)
            with (
                bar("Finding documents", unit="files", total=len(files), shown=shown) as counter,
                files.reader.streaming(scanned),
            ):
                for number in range(len(files)):
                    edges = boundaries.edges_of(number)
                    out.write(edges.astype(np.int64).data)
                    counts.append(len(edges) - 1)
                    counter.update()
            return counts

        recipe = ascii((self.name, [each.str for each in tokens.types_in_use])).encode()
        path = entry_path(context.cache_dir, "index", "tokens", files.name + recipe)
        signature = f"{_INDEX_VERSION} {tokens.signature}"
        self._index = cached_index(path, signature, build, mapped=True, shared=files.store.shared)
        self.counts = np.array(self._index.facts, np.int64)
        self._file_starts = np.cumsum(self.counts + 1) - self.counts - 1

    def extents(self, files: Indices, numbers: Indices) -> tuple[Indices, Indices]:
        places, edges = self._file_starts[files] + numbers, self._index.values
        return edges[places], edges[places + 1]

    def lengths(self) -> Indices:
        return np.delete(np.diff(self._index.values), self._file_starts[1:] - 1)

    def read(self, files: Indices, numbers: Indices) -> Columns:
        return {"input_ids": self._tokens.runs(files, *self.extents(files, numbers))}

    def release_files(self) -> None:
        self._index.release_files()
