"""Reads the rows of datasets that are stored as bare numbers, without HDF5.

Such a dataset is a grid of chunks, each an array at an offset. A contiguous one is a single chunk.
"""

import math
from collections.abc import Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines import Files

from .contents import DatasetFacts, walk

# Of all files and datasets together. Their offsets are indexed, and read at every start.
MOST_CHUNKS = 4_000_000


class StoredChunks(NamedTuple):
    name: str
    dtype: str
    shape: list[int]
    chunk_shape: list[int]
    offsets: list[int]
    """Of each chunk, in C order."""


def stored_chunks(file: IO[bytes]) -> Iterator[StoredChunks]:
    """Of each raw dataset."""
    import h5py

    with h5py.File(file) as root:
        for facts in walk(root, "", [root], alone=True):
            if facts.raw_chunks and facts.rows:
                dataset = root[facts.name]
                sides = dataset.chunks or dataset.shape
                offsets = _chunk_offsets(dataset) if dataset.chunks else [dataset.id.get_offset()]
                if len(offsets) == facts.raw_chunks:  # else some were never written
                    yield StoredChunks(facts.name, dataset.dtype.str, dataset.shape, sides, offsets)


def _chunk_offsets(dataset: Any) -> list[int]:
    found: dict[tuple[int, ...], int] = {}
    dataset.id.chunk_iter(lambda chunk: found.update({chunk.chunk_offset: chunk.byte_offset}))
    return [found[corner] for corner in sorted(found)]


def raw_datasets(
    files: Files, found: list[dict[str, DatasetFacts]], names: list[str]
) -> dict[str, "RawRows"]:
    """Of the datasets with these names, those that are stored alike in all files."""
    names = [n for n in names if all(own[n].raw_chunks or not own[n].rows for own in found)]
    if not names or sum(each.raw_chunks for own in found for each in own.values()) > MOST_CHUNKS:
        return {}
    scanned = [
        {e[0]: StoredChunks(*e) for e in own} for own in files.index(stored_chunks, opened=True)
    ]
    pairs = list(zip(found, scanned, strict=True))
    names = [n for n in names if all(n in chunks or not own[n].rows for own, chunks in pairs)]
    stored = {name: [own.get(name) for own in scanned] for name in names}
    return {name: RawRows(files, each) for name, each in stored.items() if _are_alike(each)}


def _are_alike(stored: list[StoredChunks | None]) -> bool:
    forms = {(each.dtype, *each.shape[1:], *each.chunk_shape[1:]) for each in stored if each}
    return len(forms) == 1


class RawRows:
    """`stored` has None for a file without rows. A row has a piece in each chunk it crosses."""

    def __init__(self, files: Files, stored: list[StoredChunks | None]) -> None:
        first = next(filter(None, stored))
        self._files, self._dtype = files, np.dtype(first.dtype)
        self._row_shape, self._piece_shape = first.shape[1:], first.chunk_shape[1:]
        self._grid = [-(-a // b) for a, b in zip(self._row_shape, self._piece_shape, strict=True)]
        self._piece_bytes = math.prod(self._piece_shape) * self._dtype.itemsize
        self.row_bytes = math.prod(self._row_shape) * self._dtype.itemsize
        tables = [
            np.array(each.offsets if each else [], np.int64).reshape(-1, math.prod(self._grid))
            for each in stored
        ]
        self._offsets = np.concatenate(tables)
        self._file_starts = np.cumsum([0, *map(len, tables)])
        self._chunk_rows = np.array([each.chunk_shape[0] if each else 1 for each in stored])

    def ranges(self, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """The files, starts and stops of the rows' pieces."""
        files, starts = self._pieces(numbers, rows)
        return np.stack([files, starts, starts + self._piece_bytes])

    def _pieces(self, numbers: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chunks, within = np.divmod(rows, self._chunk_rows[numbers])
        offsets = self._offsets[self._file_starts[numbers] + chunks]
        starts = offsets + (within * self._piece_bytes)[:, None]
        return numbers.repeat(starts.shape[1]), starts.ravel()

    def read(self, numbers: np.ndarray, rows: np.ndarray) -> np.ndarray:
        data = self._files.gather_rows(*self._pieces(numbers, rows), self._piece_bytes)
        values = data.view(self._dtype).reshape(len(rows), *self._grid, *self._piece_shape)
        # Each axis of the grid goes before the same axis of the pieces. Edge chunks overhang.
        count = len(self._grid)
        axes = [1 + axis + own * count for axis in range(count) for own in (0, 1)]
        sides = [a * b for a, b in zip(self._grid, self._piece_shape, strict=True)]
        values = values.transpose(0, *axes).reshape(len(rows), *sides)
        values = values[:, *map(slice, self._row_shape)]
        return np.asarray(values, self._dtype.newbyteorder("="), order="C")
