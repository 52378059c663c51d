"""Parquet files, through pyarrow.

Parquet can decode only whole row groups. Read in order, or if all fit in memory, each is decoded
once and kept. Otherwise the chosen columns are decoded once into the cache, and mapped.
"""

from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from typing import IO, Any

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

SUFFIXES = (".parquet", ".parq", ".pq")
GROUPS_KEPT_IN_ORDER = 2


@register.source("parquet")
def parquet(
    context: Context,
    path: str | list[str],
    columns: list[str] | None = None,
    fill: dict[str, Any] | None = None,
    memory_mb: float = 256,
) -> Any:
    """The rows of Parquet files. Lists of numbers become arrays, and structs become dicts."""
    if find_spec("pyarrow") is None:
        raise ConfigError(
            'The parquet source needs pyarrow.\npip install "batch-pipelines[parquet]"'
        )
    files = Files(context, path, SUFFIXES)
    footers = [footer for (footer,) in files.index(read_footer, opened=True)]
    chosen = _chosen(columns, fill or {}, footers, files.locations)
    fits = sum(each["bytes"][name] for each in footers for name in chosen) <= memory_mb * 1e6
    groups: DecodedGroups | MappedGroups
    if fits or context.access == "in order":
        groups = DecodedGroups(files, chosen, None if fits else memory_mb * 1e6)
    else:
        groups = MappedGroups(files, chosen)
    sizes = [footer["rows"] for footer in footers]
    return files.rows(map(sum, sizes), ParquetReader(files, sizes, groups, fill or {}))


class ParquetReader:
    """`sizes` has the rows of each row group of each file."""

    work = "light"

    def __init__(
        self,
        files: Files,
        sizes: list[list[int]],
        groups: "DecodedGroups | MappedGroups",
        fill: dict[str, Any],
    ) -> None:
        self.locations, self.groups, self.fill = files.locations, groups, fill
        self.group_starts = np.cumsum([0, *(rows for each in sizes for rows in each)])
        self.file_starts = np.cumsum([0, *map(sum, sizes)])
        places = [
            (number, group) for number, each in enumerate(sizes) for group in range(len(each))
        ]
        self.places = np.array(places, np.int64).reshape(-1, 2)
        """For each row group: the number of its file, and its own within that."""

    def __call__(self, numbers: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        import pyarrow

        indices = self.file_starts[numbers] + rows
        groups = self.group_starts.searchsorted(indices, "right") - 1
        # A slice for each run of rows costs far less than a `take` for each group.
        is_edge = np.ones(len(rows) + 1, bool)
        is_edge[1:-1] = (indices[1:] != indices[:-1] + 1) | (groups[1:] != groups[:-1])
        (edges,) = is_edge.nonzero()
        firsts, lengths = edges[:-1], edges[1:] - edges[:-1]
        groups = groups[firsts]
        starts = indices[firsts] - self.group_starts[groups]
        runs = zip(*self.places[groups].T.tolist(), starts.tolist(), lengths.tolist(), strict=True)
        get = self.groups.get
        batch = pyarrow.concat_batches(
            [get(number, group).slice(start, length) for number, group, start, length in runs]
        )
        return {
            name: self._column(name, batch[name], numbers, rows) for name in self.groups.columns
        }

    def _column(self, name: str, array: Any, numbers: np.ndarray, rows: np.ndarray) -> Any:
        if array.null_count and name in self.fill:
            try:
                array = array.fill_null(self.fill[name])
            except (TypeError, ValueError, NotImplementedError) as error:
                raise ConfigError(f"source.fill.{name} is no {array.type}: {error}") from None
        if array.null_count and _is_number(array.type):
            at = np.argmax(array.is_null().to_numpy(zero_copy_only=False))
            raise DataError(
                f'{self.locations[numbers[at]]}, row {rows[at]}, column "{name}": null is not a '
                "number.\n"
                f"Set source.fill.{name}, or pass loader.on_error=skip."
            )
        return _values(array)


def read_footer(opened: IO[bytes]) -> Iterator[dict[str, Any]]:
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(opened) as file:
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
        if absent := [name for name in names if name not in first]:
            raise ConfigError(
                f'source.{option}: {paths[0]} has no column "{absent[0]}".\n'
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


def _decode(files: Files, number: int, group: int, columns: list[str]) -> Any:
    import pyarrow as pa
    import pyarrow.parquet

    try:
        with files.open(number) as opened, pyarrow.parquet.ParquetFile(opened) as file:
            table = file.read_row_group(group, columns)
        plain = [table[name].cast(_plain_type(table[name].type)) for name in columns]
        whole = [each.chunk(0) if each.num_chunks == 1 else each.combine_chunks() for each in plain]
        return pa.record_batch(whole, names=columns)
    except (pa.ArrowException, OSError) as error:
        raise DataError(
            f"{files.locations[number]}, row group {group} cannot be read: {error}\n"
            "Copy the file again."
        ) from error


def _as_arrow(files: Files, columns: list[str], number: int) -> Iterator[Any]:
    import pyarrow.parquet

    with files.open(number) as opened:
        count = pyarrow.parquet.read_metadata(opened).num_row_groups
    for group in range(count):
        batch = _decode(files, number, group, columns)
        if group == 0:
            yield batch.schema.serialize()
        yield batch.serialize()


class DecodedGroups:
    """Row groups in memory. Beyond `max_bytes`, the oldest go."""

    def __init__(self, files: Files, columns: list[str], max_bytes: float | None) -> None:
        self.files, self.columns, self.max_bytes = files, columns, max_bytes
        self.kept: dict[tuple[int, int], Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "kept": {}}

    def get(self, number: int, group: int) -> Any:
        if (batch := self.kept.get((number, group))) is not None:
            return batch
        batch = _decode(self.files, number, group, self.columns)
        kept = list({**self.kept, (number, group): batch}.items())  # a copy, for other threads
        if self.max_bytes is not None:
            kept = kept[-max(GROUPS_KEPT_IN_ORDER, int(self.max_bytes / (batch.nbytes + 1))) :]
        self.kept = dict(kept)
        return batch


class MappedGroups:
    """Row groups in a decoded copy in the cache."""

    def __init__(self, files: Files, columns: list[str]) -> None:
        self.columns = columns
        self.copies = files.mapped_copies(f"arrow {columns}", partial(_as_arrow, files, columns))
        self.batches: dict[int, list[Any]] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batches": {}}

    def get(self, number: int, group: int) -> Any:
        if number not in self.batches:
            import pyarrow

            memory = pyarrow.py_buffer(self.copies[number])
            self.batches[number] = list(pyarrow.ipc.open_stream(memory))
        return self.batches[number][group]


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
