"""The npy files of one field: their index, and the reading of rows or whole files."""

import math
from functools import partial
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.deferred_volume import stored_volume
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, Column, Indices
from pipelines.sources.faulty_files import Faults
from pipelines.sources.npy.archives import MemberExtents
from pipelines.sources.npy.header import (
    FIRST_READ_BYTES,
    ArrayLayout,
    Header,
    read_header,
    row_bytes,
)
from pipelines.sources.npy.objects import Unpickler
from pipelines.sources.windows import Windows
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index
from pipelines.storage.file_set import FileSet
from pipelines.storage.versions import Paths
from pipelines.storage.visiting import for_each_file

_INDEX_VERSION = 3


class ArrayOptions(NamedTuple):
    allow_pickle: bool
    max_header_bytes: int


class Arrays:
    """`originals` are the files as the user knows them, and `files` those to read, which may be
    copies. `member` names an array in each of them, which `extents` finds."""

    def __init__(
        self,
        name: str,
        originals: FileSet,
        files: FileSet,
        options: ArrayOptions,
        context: Context,
        member: str | None = None,
        extents: MemberExtents | None = None,
    ) -> None:
        self.originals, self.files, self._reader = originals, files, files.reader
        self.names = paths = originals.paths
        if member:
            self.names = Paths([f"{paths[number]} ({member})" for number in range(len(paths))])

        first_bytes = files.first_bytes(FIRST_READ_BYTES)

        def header_of(number: int) -> Header:
            extent = 0, files.sizes.item(number)
            if member and extents:
                extent = extents.of(member, number)
                top = files.reader.read(number, extent[0], min(extent[1], FIRST_READ_BYTES))
            else:
                top = first_bytes(number)
            return read_header(files, number, extent, top, options.max_header_bytes, paths[number])

        def build(out: IO[bytes]) -> list[ArrayLayout]:
            numbers: dict[ArrayLayout, int] = {}
            label = f"Indexing {name}"
            faults = Faults(name_all=context.skips_bad_samples)
            visit = faults.guarded(header_of, None)
            opens_each = files.is_remote and bool(member)
            headers = for_each_file(
                visit, len(paths), label, context.progress, any_rank=True, remote=opens_each
            )
            table = [
                (rows, offset, stop, numbers.setdefault(layout, len(numbers)))
                for layout, rows, offset, stop in filter(None, headers)
            ]
            faults.raise_any()
            out.write(np.array(table, np.int64).T.tobytes())
            return list(numbers)

        path = entry_path(context.cache_dir, "index", "npy", files.name + ascii(member).encode())
        index = cached_index(
            path, f"{_INDEX_VERSION} {files.signature}", build, shared=files.store.shared
        )
        self.rows, self._offsets, self._stops, self._layout_of = index.values.reshape(4, -1)
        self._layouts = [
            ArrayLayout(descr, fortran, None if shape is None else tuple(shape))
            for descr, fortran, shape in index.facts
        ]
        # An empty file has no say: np.array([]) is float64 whatever its neighbours hold.
        in_use = np.unique(self._layout_of[self.rows > 0]).tolist() or [0]
        self._usual = self._layouts[in_use[0]]
        self._uniform = len(in_use) == 1
        self.dtype = self._usual.dtype
        self.row_shape: tuple[int, ...] = self._usual.row_shape or ()
        self._strides = np.array([0 if each.fortran else row_bytes(each) for each in self._layouts])
        self.row_bytes = max(row_bytes(self._layouts[number]) for number in in_use)
        self._unpickler = None
        if self.dtype.hasobject:
            pickles = np.stack([self._offsets, self._stops, self.rows], axis=1)
            self._unpickler = Unpickler(files, self.names, pickles)
        plain = self._uniform and not (self._usual.fortran or self._unpickler)
        self._table = (
            self._reader.row_table(self._offsets, self.rows, self.row_bytes) if plain else None
        )
        for number in in_use:
            if self._layouts[number].dtype.hasobject and not options.allow_pickle:
                raise DataError(
                    f"{self._first_with(number)} holds Python objects, and unpickling them could "
                    "run any code.\nIf you trust the file, pass source.allow_pickle=true."
                )
            if _kind(self._layouts[number].dtype) != _kind(self.dtype):
                raise DataError(
                    f"{self._first_with(number)} holds {self._layouts[number].dtype}, but "
                    f"{self._first_with(in_use[0])} holds {self.dtype}.\n"
                    "Save all the files of a field with one type. If they are different fields, "
                    "write source.fields: {NAME: GLOB, OTHER: GLOB}."
                )

    @property
    def has_plain_rows(self) -> bool:
        """Numbers, of one type and shape in all files."""
        return self._table is not None and self.dtype.kind in "biufc"

    def release_files(self) -> None:
        self._reader.release_files()

    def _first_with(self, layout: int) -> str:
        return self.names[int(np.argmax((self._layout_of == layout) & (self.rows > 0)))]

    def require_rows(self) -> None:
        for number, layout in enumerate(self._layouts):
            if layout.row_shape is None:
                raise DataError(
                    f"{self._first_with(number)} holds a single value and no rows.\n"
                    "Pass source.unit=file to make each file a sample."
                )

    def row_lengths(self) -> Indices | None:
        """For each file. None if some rows are single values."""
        of_layout = np.array(
            [each.row_shape[0] if each.row_shape else -1 for each in self._layouts]
        )
        lengths = of_layout[self._layout_of]
        return None if (lengths[self.rows > 0] < 0).any() else lengths

    def prefetch_rows(self, files: Indices, rows: Indices, count: int = 1) -> None:
        lengths = self._strides[self._layout_of[files]]
        starts = self._offsets[files] + rows * lengths
        self._reader.prefetch(files, starts, starts + count * lengths)
        if not self._table:
            self.prefetch_files(files[lengths == 0] if not self._unpickler else files)

    def prefetch_files(self, files: Indices) -> None:
        """Only where they are remote. From a disk, a whole file is one long read already."""
        if self.files.is_remote:
            self._reader.prefetch(files, self._offsets[files], self._stops[files])

    def read_rows(self, files: Indices, rows: Indices) -> Column:
        if self._table:
            raw = self._table.take(files, rows)
            return np.ndarray((len(files), *(self._usual.row_shape or ())), self.dtype, raw)
        if self._unpickler:
            places = np.stack([files, rows], axis=1).tolist()
            return [self._unpickler.value(*place) for place in places]
        if self._uniform:
            return self._rows_alike(self._usual, files, rows)
        layouts = self._layout_of[files]
        groups = [np.flatnonzero(layouts == layout) for layout in np.unique(layouts)]
        parts = [self._rows_alike(self._layouts[layouts[g[0]]], files[g], rows[g]) for g in groups]
        values = [row for part in parts for row in part]
        return [values[at] for at in np.argsort(np.concatenate(groups)).tolist()] if groups else []

    def read_windows(self, files: Indices, numbers: Indices, windows: Windows) -> Column:
        if not self._table:  # the rows of a window are not one run of bytes, or files differ
            return windows.folded(self.read_rows(*windows.rows_of(files, numbers)))
        offsets = self._offsets[files] + numbers * windows.stride * self.row_bytes
        raw = self._reader.gather_rows(files, offsets, windows.length * self.row_bytes)
        return np.ndarray((len(files), windows.length, *self.row_shape), self.dtype, raw)

    def _rows_alike(self, layout: ArrayLayout, files: Indices, rows: Indices) -> Array:
        dtype, shape = layout.dtype, layout.row_shape or ()
        if not layout.fortran:
            length = row_bytes(layout)
            raw = self._reader.gather_rows(files, self._offsets[files] + rows * length, length)
            return np.ndarray((len(files), *shape), dtype, raw)
        # In Fortran order the elements of a row lie a whole column apart.
        count = math.prod(shape)
        elements = rows[:, None] + np.arange(count) * self.rows[files, None]
        offsets = self._offsets[files, None] + elements * dtype.itemsize
        raw = self._reader.gather_rows(np.repeat(files, count), offsets.ravel(), dtype.itemsize)
        reversed_rows: Array = np.ndarray((len(files), *shape[::-1]), dtype, raw)
        return reversed_rows.transpose(0, *range(len(shape), 0, -1))

    def holds_volumes(self, by_row: bool) -> bool:
        """Numbers in three or four axes. A row in Fortran order is strewn over its whole file."""
        is_strewn = by_row and any(each.fortran for each in self._layouts)
        axes = len(self.row_shape) + (not by_row)
        return self.dtype.kind in "biuf" and axes in (3, 4) and not is_strewn

    def volumes(self, files: Indices, rows: Indices | None) -> Column:
        """Of rows or, without any, of whole files. Nothing is read yet."""
        volumes = []
        for at, number in enumerate(files.tolist()):
            layout, start = self._layouts[self._layout_of[number]], int(self._offsets[number])
            shape = layout.row_shape or ()
            if rows is None:
                shape = (int(self.rows[number]), *shape)
            else:
                start += int(rows[at]) * row_bytes(layout)
            gather = partial(self._runs, number, start)
            volumes.append(stored_volume(shape, layout.dtype, layout.fortran, gather))
        return volumes

    def _runs(self, number: int, start: int, offsets: Indices, length: int) -> Array:
        files = np.full(len(offsets), number)
        self._reader.prefetch(files, start + offsets, start + offsets + length)
        return self._reader.gather_rows(files, start + offsets, length)

    def read_files(self, files: Indices) -> Column:
        return [self._whole(number) for number in files.tolist()]

    def _whole(self, number: int) -> Any:
        rows = int(self.rows[number])
        layout = self._layouts[self._layout_of[number]] if rows else self._usual
        shape = () if layout.row_shape is None else (rows, *layout.row_shape)
        if not rows:
            return np.zeros(shape or 0, layout.dtype)
        if self._unpickler:
            return self._unpickler.value(number, None)
        raw = self._reader.read_array(number, int(self._offsets[number]), rows * row_bytes(layout))
        return np.ndarray(shape, layout.dtype, raw, order="F" if layout.fortran else "C")


def _kind(dtype: np.dtype[Any]) -> object:
    """A type without its byte order and the widths of its strings."""
    if dtype.names:
        return [(name, _kind(dtype[name].base)) for name in dtype.names]
    return dtype.kind if dtype.kind in "SU" else dtype.newbyteorder("=")
