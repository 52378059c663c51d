"""Parquet files, through pyarrow.

Parquet can decode only whole row groups. Read in order, or if all fit in memory, each is decoded
once and kept. Otherwise the chosen columns are unpacked once into the cache, and mapped.
"""

import os
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import Any

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

GROUPS_KEPT_IN_ORDER = 2


@register.source("parquet")
class Parquet:
    """The rows of Parquet files. Lists of numbers become arrays, and structs become dicts."""

    work = "light"

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        columns: list[str] | None = None,
        fill: dict[str, Any] | None = None,
        memory_mb: float = 256,
    ) -> None:
        if find_spec("pyarrow") is None:
            raise ConfigError(
                'The parquet source needs pyarrow.\npip install "batch-pipelines[parquet]"'
            )
        files = Files(context, path, (".parquet", ".parq", ".pq"))
        self.paths, self.facts, self.fingerprint = files.paths, files.facts, files.fingerprint
        footers = [footer for (footer,) in files.index(read_footer)]
        self.columns, self.fill = _chosen(columns, fill or {}, footers, self.paths), fill or {}
        groups = [(n, at) for n, each in enumerate(footers) for at in range(len(each["rows"]))]
        self.groups = np.array(groups, np.int64).reshape(-1, 2)
        self.starts = np.cumsum([0, *(rows for each in footers for rows in each["rows"])])
        self.file_sizes = np.array([sum(each["rows"]) for each in footers], np.int64)

        size = sum(each["bytes"][name] for each in footers for name in self.columns)
        fits = size <= memory_mb * 1e6
        if fits or context.access == "in order":
            self.store: Any = Decoded(self.paths, self.columns, None if fits else memory_mb * 1e6)
        else:
            name, unpack = f"arrow {self.columns}", partial(_as_arrow, columns=self.columns)
            self.store = Mapped(files.copies(name, unpack))

    def __len__(self) -> int:
        return int(self.starts[-1])

    def read(self, indices: np.ndarray) -> dict[str, Any]:
        import pyarrow

        groups = self.starts.searchsorted(indices, "right") - 1
        # A slice for each run of rows costs far less than a `take` for each group.
        firsts = np.flatnonzero(
            (np.diff(indices, prepend=-2) != 1) | (np.diff(groups, prepend=-1) != 0)
        )
        groups, lengths = groups[firsts], np.diff(firsts, append=len(indices))
        runs = np.column_stack(
            [self.groups[groups], indices[firsts] - self.starts[groups], lengths]
        )
        group = self.store.group
        batch = pyarrow.concat_batches(
            [group(file, number).slice(row, length) for file, number, row, length in runs.tolist()]
        )
        return {name: self._column(name, batch[name], indices) for name in self.columns}

    def _column(self, name: str, array: Any, indices: np.ndarray) -> Any:
        if array.null_count and name in self.fill:
            try:
                array = array.fill_null(self.fill[name])
            except (TypeError, ValueError, NotImplementedError) as error:
                raise ConfigError(f"source.fill.{name} is no {array.type}: {error}") from None
        if array.null_count and _is_number(array.type):
            index = indices[np.argmax(array.is_null().to_numpy(zero_copy_only=False))]
            raise DataError(
                f'{self.locate(index)}, column "{name}": null is not a number.\n'
                f"Set source.fill.{name}, or pass loader.on_error=skip."
            )
        return _values(array)

    def locate(self, index: int) -> str:
        ends = np.cumsum(self.file_sizes)
        number = ends.searchsorted(index, "right")
        return f"{self.paths[number]}, row {index - ends[number] + self.file_sizes[number]}"


def read_footer(path: str) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(path) as file:
        groups = [file.metadata.row_group(at) for at in range(file.num_row_groups)]
        schema = file.schema_arrow
        sizes = dict.fromkeys(schema.names, 0)
        for group in groups:
            for chunk in map(group.column, range(group.num_columns)):
                name = max(filter(chunk.path_in_schema.startswith, sizes), key=len)
                # A dictionary makes a column look smaller than it is when decoded.
                sizes[name] += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
        types = {field.name: str(_plain_type(field.type)) for field in schema}
        yield {"rows": [group.num_rows for group in groups], "bytes": sizes, "types": types}


def _chosen(
    columns: list[str] | None, fill: dict[str, Any], footers: list[Any], paths: list[str]
) -> list[str]:
    first = footers[0]["types"]
    for option, names in (("columns", columns or ()), ("fill", fill)):
        for name in set(names) - first.keys():
            raise ConfigError(
                f'source.{option}: {paths[0]} has no column "{name}".\n'
                f"Choose from: {', '.join(first)}."
            )
    chosen = list(dict.fromkeys(columns or first))
    for path, footer in zip(paths, footers, strict=True):
        own = footer["types"]
        for name in columns or {**first, **own}:
            if own.get(name) != first.get(name):
                raise DataError(
                    f'{path} has {own.get(name, "nothing")} in the column "{name}", but '
                    f"{paths[0]} has {first.get(name, 'nothing')}.\n"
                    "Narrow source.path, or set source.columns to those that agree."
                )
    return chosen


def _plain_type(kind: Any) -> Any:
    """One type for all the ways in which writers spell text and lists."""
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        return _plain_type(kind.value_type)
    if kind in (pa.string(), pa.string_view()):
        return pa.large_string()
    if kind in (pa.binary(), pa.binary_view()):
        return pa.large_binary()
    if pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind):
        return pa.large_list(_plain_type(kind.value_type))
    return kind


def _decode(path: str, group: int, columns: list[str]) -> Any:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with pyarrow.parquet.ParquetFile(path) as file:
            table = file.read_row_group(group, columns)
        plain = [table[name].cast(_plain_type(table[name].type)) for name in columns]
        whole = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in plain]
        return pa.record_batch(whole, names=columns)
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{path}, row group {group} cannot be read: {error}\nCopy the file again."
        ) from error


def _as_arrow(path: str, columns: list[str]) -> Iterator[Any]:
    import pyarrow.parquet

    for group in range(pyarrow.parquet.read_metadata(path).num_row_groups):
        batch = _decode(path, group, columns)
        yield from [batch.schema.serialize()] * (group == 0)
        yield batch.serialize()


class Decoded:
    """Row groups in memory. Beyond `max_bytes`, the oldest go."""

    def __init__(self, paths: list[str], columns: list[str], max_bytes: float | None) -> None:
        self.paths, self.columns, self.max_bytes = paths, columns, max_bytes
        self.stamps = [os.stat(path).st_mtime_ns for path in paths]
        self.kept: dict[tuple[int, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "kept": {}}

    def group(self, file: int, number: int) -> Any:
        if (batch := self.kept.get((file, number))) is not None:
            return batch
        path = self.paths[file]
        if os.stat(path).st_mtime_ns != self.stamps[file]:
            raise DataError(f"{path} has changed since it was indexed.\nBuild the loader again.")
        batch = _decode(path, number, self.columns)
        kept = list({**self.kept, (file, number): batch}.items())  # a copy, for other threads
        if self.max_bytes is not None:
            kept = kept[-max(GROUPS_KEPT_IN_ORDER, int(self.max_bytes / (batch.nbytes + 1))) :]
        self.kept = dict(kept)
        return batch


class Mapped:
    def __init__(self, paths: list[str]) -> None:
        self.paths = paths
        self.files: dict[int, list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "files": {}}

    def group(self, file: int, number: int) -> Any:
        if file not in self.files:
            import pyarrow

            with pyarrow.memory_map(self.paths[file]) as memory:  # the mapping outlives the file
                self.files[file] = list(pyarrow.ipc.open_stream(memory))
        return self.files[file][number]


def _is_number(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def _values(array: Any) -> Any:
    from pyarrow import types

    if array.null_count == 0 and _is_number(array.type):
        return array.to_numpy(zero_copy_only=False)
    if len(array) and array.null_count == 0 and types.is_large_list(array.type):
        items = _values(array.flatten())
        if isinstance(items, np.ndarray):
            lengths = np.diff(array.offsets.to_numpy())
            if lengths.min() == lengths.max():
                return items.reshape(len(array), lengths[0], *items.shape[1:])
            return np.split(items, np.cumsum(lengths)[:-1])
    if types.is_large_string(array.type):  # several times faster than to_pylist
        return array.to_numpy(zero_copy_only=False).tolist()
    return array.to_pylist()
