"""The npy files of one field: their index, and the reading of rows or whole files."""

import math
from typing import IO, Any

import numpy as np

from pipelines.errors import DataError
from pipelines.protocols import Array, Column, Context, Indices
from pipelines.sources.npy.header import Layout, read_header, row_bytes
from pipelines.storage.cache import cached_index, entry_path
from pipelines.storage.files import Files, for_each_file
from pipelines.storage.rows import RowReader

_INDEX_VERSION = 1


class Arrays:
    def __init__(self, name: str, paths: list[str], context: Context) -> None:
        self.files = Files(paths, name, context.progress)
        self._reader = RowReader(self.files, context.scattered)

        def build(out: IO[bytes]) -> list[Layout]:
            numbers: dict[Layout, int] = {}
            headers = for_each_file(
                lambda number: read_header(self.files, number),
                len(paths),
                f"Indexing {name}",
                context.progress,
                any_rank=True,
            )
            table = [
                (h.rows, h.offset, numbers.setdefault(h.layout, len(numbers))) for h in headers
            ]
            out.write(np.array(table, np.int64).T.tobytes())
            return list(numbers)

        path = entry_path(context.cache_dir, "index", "npy", self.files.paths.buffer)
        index = cached_index(path, f"{_INDEX_VERSION} {self.files.signature}", build)
        self.rows, self._offsets, self._layout_of = index.values.reshape(3, -1)
        self._layouts = [
            Layout(descr, fortran, None if shape is None else tuple(shape))
            for descr, fortran, shape in index.facts
        ]
        # An empty file has no say: np.array([]) is float64 whatever its neighbours hold.
        in_use = np.unique(self._layout_of[self.rows > 0]).tolist() or [0]
        self._usual = self._layouts[in_use[0]]
        self._uniform = len(in_use) == 1
        self.dtype = self._usual.dtype
        self._strides = np.array([0 if each.fortran else row_bytes(each) for each in self._layouts])
        self.row_bytes = max(row_bytes(self._layouts[number]) for number in in_use)
        for number in in_use[1:]:
            if _kind(self._layouts[number].dtype) != _kind(self.dtype):
                raise DataError(
                    f"{self._first_with(number)} holds {self._layouts[number].dtype}, but "
                    f"{self._first_with(in_use[0])} holds {self.dtype}.\n"
                    "Save all the files of a field with one type."
                )

    def _first_with(self, layout: int) -> str:
        return self.files.paths[int(np.argmax((self._layout_of == layout) & (self.rows > 0)))]

    def require_rows(self) -> None:
        for number, layout in enumerate(self._layouts):
            if layout.row_shape is None:
                raise DataError(
                    f"{self._first_with(number)} holds a single value and no rows.\n"
                    "Pass source.unit=file to make each file a sample."
                )

    def announce_rows(self, files: Indices, rows: Indices) -> None:
        lengths = self._strides[self._layout_of[files]]
        starts = self._offsets[files] + rows * lengths
        self._reader.announce(files, starts, starts + lengths)

    def read_rows(self, files: Indices, rows: Indices) -> Column:
        if self._uniform:
            return self._rows_alike(self._usual, files, rows)
        layouts = self._layout_of[files]
        groups = [np.flatnonzero(layouts == layout) for layout in np.unique(layouts)]
        parts = [self._rows_alike(self._layouts[layouts[g[0]]], files[g], rows[g]) for g in groups]
        values = [row for part in parts for row in part]
        return [values[at] for at in np.argsort(np.concatenate(groups)).tolist()] if groups else []

    def _rows_alike(self, layout: Layout, files: Indices, rows: Indices) -> Array:
        dtype, shape = layout.dtype, layout.row_shape or ()
        if not layout.fortran:
            length = row_bytes(layout)
            raw = self._reader.gather(files, self._offsets[files] + rows * length, length)
            return np.ndarray((len(files), *shape), dtype, raw)
        # In Fortran order the elements of a row lie a whole column apart.
        count = math.prod(shape)
        elements = rows[:, None] + np.arange(count) * self.rows[files, None]
        offsets = self._offsets[files, None] + elements * dtype.itemsize
        raw = self._reader.gather(np.repeat(files, count), offsets.ravel(), dtype.itemsize)
        reversed_rows: Array = np.ndarray((len(files), *shape[::-1]), dtype, raw)
        return reversed_rows.transpose(0, *range(len(shape), 0, -1))

    def read_files(self, files: Indices) -> Column:
        return [self._whole(number) for number in files.tolist()]

    def _whole(self, number: int) -> Array:
        rows = int(self.rows[number])
        layout = self._layouts[self._layout_of[number]] if rows else self._usual
        shape = () if layout.row_shape is None else (rows, *layout.row_shape)
        if not rows:
            return np.zeros(shape or 0, layout.dtype)
        raw = self._reader.read(number, int(self._offsets[number]), rows * row_bytes(layout))
        return np.ndarray(shape, layout.dtype, raw, order="F" if layout.fortran else "C")


def _kind(dtype: np.dtype[Any]) -> object:
    """A type without its byte order and the widths of its strings."""
    if dtype.names:
        return [(name, _kind(dtype[name].base)) for name in dtype.names]
    return dtype.kind if dtype.kind in "SU" else dtype.newbyteorder("=")
