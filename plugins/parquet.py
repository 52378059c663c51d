"""Parquet files, through pyarrow.

A row group can be decoded only from its start. Read in order, or if all fit in memory, each is
decoded once, in pieces. Otherwise the chosen columns are decoded once into the cache, and mapped.

The parts below: the source, folders, footers, types, decoding, keeping what is decoded, values.
"""

import hashlib
import json
import os
import re
import threading
import warnings
from collections import OrderedDict, deque
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from itertools import pairwise, takewhile
from typing import IO, Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

SUFFIXES = (".parquet", ".parq", ".pq")
PIECE_BYTES = 4_000_000
# A footer does not show how long text is that repeats, so rows have to limit its pieces.
PIECE_ROWS_WITH_TEXT = 2048
# An order that goes back to dropped pieces so often within so many batches is no sequence.
RETURNS, WITHIN_BATCHES = 4, 32


@register.source("parquet")
def parquet(
    context: Context,
    path: str | list[str],
    columns: list[str] | None = None,
    fill: dict[str, Any] | None = None,
    memory_mb: float = 256,
    as_lists: list[str] | None = None,
) -> Any:
    """The rows of Parquet files. Lists of numbers become arrays, and structs become dicts."""
    if find_spec("pyarrow") is None:
        raise ConfigError(
            'The parquet source needs pyarrow.\npip install "batch-pipelines[parquet]"'
        )
    patterns, fill, as_lists = [path] if isinstance(path, str) else path, fill or {}, as_lists or []
    listed = Files(context, path, SUFFIXES)
    files = _without_hidden(context, listed, patterns)
    footers = [Footer(**footer) for (footer,) in files.index(read_footer, opened=True)]
    folders = _partition_keys(files.locations, patterns)
    named = {"columns": columns or [], "fill": list(fill), "as_lists": as_lists}
    kinds, keys = _chosen(files.locations, footers, folders, named)

    stored = {name: kind for name, kind in kinds.items() if name not in keys}
    decoder = PieceDecoder(files, footers, stored)
    pieces = KeptPieces(decoder, memory_mb * 1e6, context.access == "in order")
    heads = _heads(files, footers, stored)
    fields = [
        ParquetField.of(name, kind, fill.get(name), name in as_lists, heads.get(name))
        for name, kind in kinds.items()
    ]
    counts = [sum(footer.rows) for footer in footers]
    source = files.rows(counts, ParquetReader(counts, pieces, keys, fields))
    hidden = len(listed.locations) - len(files.locations)
    source.facts["files passed over"] = listed.facts["files passed over"] + hidden
    return source


Parquet = parquet  # for configs that name it as a `_target_`


class ParquetReader:
    """`keys` has each partition key's value for each file."""

    work = "light"

    def __init__(
        self,
        counts: list[int],
        pieces: "KeptPieces",
        keys: dict[str, Any],
        fields: list["ParquetField"],
    ) -> None:
        self.pieces, self.keys, self.fields = pieces, keys, fields
        self.file_starts = np.cumsum([0, *counts])

    def __call__(self, numbers: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        arrays = {name: values.take(numbers) for name, values in self.keys.items()}
        if names := self.pieces.decoder.kinds:
            batch = self._batch(self.file_starts[numbers] + rows)
            arrays.update(zip(names, batch.columns, strict=True))
        columns = {}
        for field in self.fields:
            try:
                columns[field.name] = field.values(arrays[field.name])
            except Unfit:
                self._name_the_row(field, arrays[field.name], numbers, rows)
                raise
        return columns

    def release_files(self) -> None:
        self.pieces.release_files()

    def _batch(self, indices: np.ndarray) -> Any:
        import pyarrow

        piece_starts = self.pieces.decoder.starts
        pieces = piece_starts.searchsorted(indices, "right") - 1
        # A slice for each run of rows costs far less than a `take` for each piece.
        is_edge = np.ones(len(indices) + 1, bool)
        is_edge[1:-1] = (indices[1:] != indices[:-1] + 1) | (pieces[1:] != pieces[:-1])
        (edges,) = is_edge.nonzero()
        firsts, lengths = edges[:-1], edges[1:] - edges[:-1]
        pieces = pieces[firsts]
        starts = indices[firsts] - piece_starts[pieces]
        get = self.pieces.for_a_batch()
        runs = zip(pieces.tolist(), starts.tolist(), lengths.tolist(), strict=True)
        return pyarrow.concat_batches([get(at).slice(start, size) for at, start, size in runs])

    def _name_the_row(
        self, field: "ParquetField", array: Any, numbers: np.ndarray, rows: np.ndarray
    ) -> None:
        for at, (number, row) in enumerate(zip(numbers, rows, strict=True)):
            try:
                field.values(array.slice(at, 1))
            except Unfit as cause:
                place = self.pieces.decoder.files.locations[number]
                raise DataError(f'{place}, row {row}, column "{field.name}": {cause}') from None


# Folders


def _without_hidden(context: Context, files: Files, patterns: list[str]) -> Files:
    """Writers keep bookkeeping and unfinished attempts under names that start with `_`."""
    given = {tuple(_parts(pattern)) for pattern in patterns}
    kept: list[str] = []
    loose: list[str] = []  # hidden only by their own names, and read if there is nothing else
    for location, name in zip(files.locations, files.names, strict=True):
        if not name.startswith("_") and "/_" not in name and " _" not in name:
            kept.append(location)
            continue
        # In a folder, a file's name is its path from there.
        parts, depth = _parts(location), name.count("/") + 1
        if tuple(parts[:-depth]) not in given:  # a glob says itself which files it wants
            if "_temporary" not in re.split("[/ ]", name):
                kept.append(location)
        elif not any(part.startswith("_") and "=" not in part for part in parts[-depth:-1]):
            (loose if parts[-1].startswith("_") else kept).append(location)
    kept = kept or loose
    if not kept:
        raise ConfigError(
            f"{', '.join(patterns)} has Parquet files only in folders that start with _, such as "
            f"{files.locations[0]}.\nIf they are finished, set source.path to that folder."
        )
    return files if len(kept) == len(files.locations) else Files(context, kept, SUFFIXES)


def _parts(path: str) -> list[str]:
    return os.path.abspath(os.path.expanduser(path)).rstrip(os.sep).split(os.sep)


def _partition_keys(locations: list[str], patterns: list[str]) -> list[dict[str, str]]:
    """For each file, the `key=value` folders below the one that holds all that was named."""
    paths = [location.split(os.sep) for location in locations]
    # A wildcard equals no name, so the common part ends before it.
    levels = zip(*map(_parts, patterns), paths[0], strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    pairs = ([part.split("=", 1) for part in path[depth:-1] if "=" in part] for path in paths)
    return [{unquote(key): unquote(value) for key, value in each if key} for each in pairs]


def _key_values(name: str, keys: list[dict[str, str]]) -> Any:
    """Numbers if that changes none of them, as it would 007. Otherwise text."""
    import pyarrow as pa

    texts = [each.get(name) for each in keys]
    texts = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
    known = {text for text in texts if text is not None}
    with suppress(ValueError, OverflowError):
        if known and all(str(int(text)) == text for text in known):
            return pa.array([text and int(text) for text in texts], pa.int64())
    return pa.array(texts, pa.large_string())


# Footers


class Footer(NamedTuple):
    rows: list[int]
    """Of each row group."""
    sizes: dict[str, int]
    """The bytes of each column when decoded, but for text that repeats."""
    texts: list[str]
    """The columns with text or bytes in them."""
    schema: str
    """Of plain types."""


def read_footer(opened: IO[bytes]) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(opened) as file:
        metadata, schema = file.metadata, file.schema_arrow
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        names = [path[0] for path in file.reader.column_paths]
        sizes, texts = dict.fromkeys(schema.names, 0), set()
        for group in groups:
            for at, name in enumerate(names):
                chunk = group.column(at)
                # Encodings make a column look smaller than it is when decoded.
                sizes[name] += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
                if chunk.physical_type.endswith("BYTE_ARRAY"):
                    texts.add(name)
        plain = pa.schema([(field.name, _plain_type(field)) for field in schema])
        rows = [group.num_rows for group in groups]
        yield Footer(rows, sizes, sorted(texts), plain.serialize().to_pybytes().hex())._asdict()


def _chosen(
    paths: list[str], footers: list[Footer], keys: list[dict[str, str]], named: dict[str, list[str]]
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The type of each chosen field, and the values of those that are partition keys."""
    import pyarrow as pa

    # Writers guess the columns of a file without rows, so it has no say.
    with_rows = [at for at, footer in enumerate(footers) if any(footer.rows)] or [0]
    schemas: dict[str, str] = {}
    for at in with_rows:
        schemas.setdefault(footers[at].schema, paths[at])
    found = {
        path: pa.ipc.read_schema(pa.py_buffer(bytes.fromhex(schema)))
        for schema, path in schemas.items()
    }
    first_path, first = next(iter(found.items()))
    stored = dict.fromkeys(name for schema in found.values() for name in schema.names)
    in_folders = dict.fromkeys(name for each in keys for name in each if name not in stored)
    offered = {**dict.fromkeys(first.names), **in_folders}
    for option, names in named.items():
        if absent := [name for name in names if name not in offered]:
            raise ConfigError(
                f'source.{option}: {first_path} has no column "{absent[0]}".\n'
                f"Choose from: {', '.join(offered)}."
            )
    everywhere = [name for name in in_folders if all(name in keys[at] for at in with_rows)]
    chosen = named["columns"] or [*stored, *everywhere]
    values = {name: _key_values(name, keys) for name in chosen if name in in_folders}
    kinds = {name: values[name].type if name in values else _agreed(name, found) for name in chosen}
    return kinds, values


def _agreed(name: str, schemas: dict[str, Any]) -> Any:
    """The type of a column over all files."""
    agreed, settled_by = None, ""
    for path, schema in schemas.items():
        places = schema.get_all_field_indices(name)
        if len(places) > 1:
            raise DataError(
                f'{path} has {len(places)} columns called "{name}".\n'
                "Rename them, or set source.columns to the others."
            )
        own = schema.field(places[0]).type if places else "nothing"
        if agreed is None:
            agreed, settled_by = own, path
        elif str(own) != str(agreed):
            common = None if str in (type(own), type(agreed)) else _common_type(agreed, own)
            if common is None:
                raise DataError(
                    f'{path} has {own} in the column "{name}", but {settled_by} has {agreed}.\n'
                    "Narrow source.path, or set source.columns to those that agree."
                )
            agreed, settled_by = common, settled_by if common == agreed else path
    return agreed


# Types


def _plain_type(field: Any) -> Any:
    """One type for all the ways in which writers spell text, lists and tensors."""
    import pyarrow as pa

    kind, types = field.type, pa.types
    if shape := _tensor_shape(field):
        kind = getattr(kind, "storage_type", kind)
        while _is_list(kind):
            kind = kind.value_type
        kind = _plain_type(pa.field("", kind))
        for size in reversed(shape):
            kind = pa.large_list(kind) if size is None else pa.list_(kind, size)
        return kind
    if isinstance(kind, pa.BaseExtensionType):
        own = {"arrow.uuid": kind, "arrow.bool8": pa.bool_()}
        return own.get(kind.extension_name, _plain_type(pa.field("", kind.storage_type)))
    if types.is_dictionary(kind):
        return _plain_type(pa.field("", kind.value_type))
    if types.is_map(kind):
        return pa.map_(_plain_type(kind.key_field), _plain_type(kind.item_field))
    if types.is_fixed_size_list(kind):
        return pa.list_(_plain_type(kind.value_field), kind.list_size)
    if _is_list(kind):
        return pa.large_list(_plain_type(kind.value_field))
    if types.is_struct(kind):
        return pa.struct([(member.name, _plain_type(member)) for member in kind])
    if types.is_string(kind) or types.is_string_view(kind):
        return pa.large_string()
    if types.is_binary(kind) or types.is_binary_view(kind):
        return pa.large_binary()
    # Python's times have no nanoseconds. A cast refuses to drop them, and `to_pylist` does not.
    return pa.time64("us") if types.is_time64(kind) else kind


def _tensor_shape(field: Any) -> list[int | None] | None:
    """Of Arrow's fixed_shape_tensor, or of Hugging Face's Array2D and its kin."""
    import pyarrow as pa

    kind, notes = field.type, field.metadata or {}
    if isinstance(kind, pa.FixedShapeTensorType):
        return [kind.shape[axis] for axis in kind.permutation or range(len(kind.shape))]
    name, options = notes.get(b"ARROW:extension:name", b""), notes.get(b"ARROW:extension:metadata")
    if isinstance(kind, pa.ExtensionType):  # once `datasets` has been imported
        name, options = kind.extension_name.encode(), kind.__arrow_ext_serialize__()
    if options and re.fullmatch(rb"datasets\..*Array\dDExtensionType", name):
        return list(json.loads(options)[0])
    return None


def _common_type(one: Any, other: Any) -> Any:
    """The plain type that holds the values of both as they are, or None."""
    import pyarrow as pa

    types = pa.types
    if one == other or types.is_null(other):
        return one
    if types.is_null(one):
        return other
    if types.is_map(one) and types.is_map(other):
        key = _common_type(one.key_type, other.key_type)
        item = _common_type(one.item_type, other.item_type)
        return None if key is None or item is None else pa.map_(key, item)
    if _is_list(one) and _is_list(other):
        item = _common_type(one.value_type, other.value_type)
        size, *others = {getattr(each, "list_size", None) for each in (one, other)}
        if item is None:
            return None
        return pa.large_list(item) if size is None or others else pa.list_(item, size)
    if types.is_struct(one) and types.is_struct(other) and set(one.names) == set(other.names):
        members = {each.name: _common_type(each.type, other[each.name].type) for each in one}
        return None if any(each is None for each in members.values()) else pa.struct(members)
    return None


def _conformed(array: Any, kind: Any) -> Any:
    """The same values in a plain type. Arrow's own cast loses those of list views."""
    import pyarrow as pa

    types = pa.types
    if array.type == kind:
        return array
    if types.is_null(array.type):
        return pa.nulls(len(array), kind)
    if isinstance(array.type, pa.FixedShapeTensorType):
        return _conformed(_nested_lists(array), kind)
    if isinstance(array.type, pa.BaseExtensionType):
        return _conformed(array.storage, kind)
    if types.is_dictionary(array.type):
        return _conformed(array.dictionary, kind).take(array.indices)
    nulls = array.is_null() if array.null_count else None
    if types.is_struct(kind):
        members = [_conformed(array.field(each.name), each.type) for each in kind]
        return pa.StructArray.from_arrays(members, fields=list(kind), mask=nulls)
    if _is_list(kind):
        items = _conformed(array.flatten(), kind.value_type)
        return _lists_of(items, _lengths(array), nulls).cast(kind)
    return array.cast(kind)


def _nested_lists(tensors: Any) -> Any:
    import pyarrow as pa

    stored, order = tensors.type.shape, tensors.type.permutation
    size, shape = tensors.storage.type.list_size, stored
    items = tensors.storage.values.slice(tensors.offset * size, len(tensors) * size)
    if order:
        places = np.arange(len(items)).reshape(len(tensors), *stored)
        items = items.take(places.transpose(0, *np.add(order, 1)).ravel())
        shape = [stored[axis] for axis in order]
    for length in reversed(shape[1:]):
        items = pa.FixedSizeListArray.from_arrays(items, length)
    nulls = tensors.storage.is_null() if tensors.null_count else None
    return pa.FixedSizeListArray.from_arrays(items, shape[0] if shape else 1, mask=nulls)


def _lengths(lists: Any) -> np.ndarray:
    import pyarrow.compute

    return np.asarray(pyarrow.compute.list_value_length(lists).fill_null(0), np.int64)


def _lists_of(items: Any, lengths: np.ndarray, nulls: Any) -> Any:
    import pyarrow as pa

    return pa.LargeListArray.from_arrays(np.append(0, np.cumsum(lengths)), items, mask=nulls)


def _is_list(kind: Any) -> bool:
    import pyarrow as pa

    views = pa.ListViewType, pa.LargeListViewType
    is_any = isinstance(kind, (pa.ListType, pa.LargeListType, pa.FixedSizeListType, *views))
    return is_any and not isinstance(kind, pa.MapType)


def _is_number(kind: Any) -> bool:
    from pyarrow import types

    return bool(types.is_integer(kind) or types.is_floating(kind) or types.is_boolean(kind))


def _axes(kind: Any) -> tuple[list[int | None], Any]:
    """The length of each level of lists, where it is fixed, and the type of their items."""
    sizes = []
    while _is_list(kind):
        sizes.append(getattr(kind, "list_size", None))
        kind = kind.value_type
    return sizes, kind


# Decoding


class PieceDecoder:
    """Cuts the row groups into numbered pieces of a few MB, and decodes those."""

    def __init__(self, files: Files, footers: list[Footer], kinds: dict[str, Any]) -> None:
        self.files, self.kinds = files, kinds
        self.estimated_bytes = 0
        table = []
        for number, footer in enumerate(footers):
            size = sum(footer.sizes.get(name, 0) for name in kinds)
            self.estimated_bytes += size
            most = max(1, PIECE_BYTES * sum(footer.rows) // max(1, size))
            if kinds.keys() & footer.texts:
                most = min(most, PIECE_ROWS_WITH_TEXT)
            table += [
                (number, at, rows, min(most, rows)) for at, rows in enumerate(footer.rows) if rows
            ]
        numbers, groups, rows, piece_rows = np.array(table, np.int64).reshape(-1, 4).T
        counts = -(-rows // piece_rows)
        # For each piece: its file, its row group there, and the first piece of that group.
        self.numbers, self.groups = numbers.repeat(counts), groups.repeat(counts)
        self.firsts = (counts.cumsum() - counts).repeat(counts)
        within = (np.arange(counts.sum()) - self.firsts) * piece_rows.repeat(counts)
        self.starts = np.append((rows.cumsum() - rows).repeat(counts) + within, rows.sum())
        self._last_footer: tuple[int, Any] = (-1, None)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_footer": (-1, None)}

    def of_file(self, number: int) -> range:
        return range(*self.numbers.searchsorted([number, number + 1]).tolist())

    def of_group(self, piece: int) -> range:
        first = self.firsts.item(piece)
        return range(first, int(self.firsts.searchsorted(first, "right")))

    def decode(self, pieces: range) -> Generator[Any, None, None]:
        """The pieces of one row group. Its file is open until the generator ends or is closed."""
        import pyarrow as pa
        import pyarrow.parquet

        number, group = self.numbers.item(pieces[0]), self.groups.item(pieces[0])
        sizes = np.diff(self.starts[pieces.start : pieces.stop + 1]).tolist()
        place = f"{self.files.locations[number]}, row group {group}"
        known, footer = self._last_footer
        try:
            with self.files.open(number) as opened:
                file = pyarrow.parquet.ParquetFile(
                    opened,
                    metadata=footer if known == number else None,
                    buffer_size=PIECE_BYTES // 4,
                    pre_buffer=False,
                )
                self._last_footer = number, file.metadata
                batches = file.iter_batches(sizes[0], [group], list(self.kinds))
                for size in sizes:
                    yield self._piece(batches, size, place)
                    self.files.require_unchanged(number)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{place} cannot be read: {error}\nCopy the file again.") from error

    def _piece(self, batches: Iterator[Any], size: int, place: str) -> Any:
        import pyarrow as pa

        parts = []
        while size > 0 and (batch := next(batches, None)) is not None:
            arrays = [self._column(batch, name, place) for name in self.kinds]
            parts.append(pa.RecordBatch.from_arrays(arrays, names=list(self.kinds)))
            size -= len(batch)
        if size:
            raise DataError(f"{place} has other rows than its footer says.\nCopy the file again.")
        return parts[0] if len(parts) == 1 else pa.concat_batches(parts)

    def _column(self, batch: Any, name: str, place: str) -> Any:
        import pyarrow as pa

        try:
            return _conformed(batch[name], self.kinds[name])
        except pa.ArrowException as error:
            raise DataError(
                f'{place}, column "{name}" cannot be kept as it is: {error}\n'
                "Leave it out with source.columns."
            ) from None


def _as_arrow(decoder: PieceDecoder, number: int) -> Iterator[Any]:
    import pyarrow as pa

    yield pa.schema(decoder.kinds).serialize()
    for first in np.unique(decoder.firsts[decoder.of_file(number)]).tolist():
        yield from (piece.serialize() for piece in decoder.decode(decoder.of_group(first)))


# Keeping what is decoded


class MappedPieces:
    """Pieces in a decoded copy in the cache."""

    def __init__(self, decoder: PieceDecoder) -> None:
        # The types depend on the other files too.
        kinds = ascii([(name, str(kind)) for name, kind in decoder.kinds.items()])
        name = f"arrow {hashlib.sha256(kinds.encode()).hexdigest()}"
        self.decoder = decoder
        self.copies = decoder.files.mapped_copies(name, partial(_as_arrow, decoder))
        self.batches: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batches": {}}

    def get(self, piece: int) -> Any:
        if piece not in self.batches:
            import pyarrow

            number = self.decoder.numbers.item(piece)
            stream = pyarrow.ipc.open_stream(pyarrow.py_buffer(self.copies[number]))
            self.batches.update(zip(self.decoder.of_file(number), stream, strict=True))
        return self.batches[piece]


class Cursor:
    """Where one process is in decoding a row group."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.ahead = range(0)
        self._batches: Generator[Any, None, None] | None = None

    def until(self, decoder: PieceDecoder, piece: int, last: int) -> Iterator[tuple[int, Any]]:
        """The pieces up to `last`, from here if `piece` lies ahead, else from its group's start."""
        if piece not in self.ahead:
            self.close()
            self.ahead = decoder.of_group(piece)
            self._batches = decoder.decode(self.ahead)
        while self._batches and self.ahead.start <= last:
            # After an error, nothing lies ahead.
            ahead, self.ahead = self.ahead, range(0)
            batch, self.ahead = next(self._batches), ahead[1:]
            if not self.ahead:
                self.close()
            yield ahead[0], batch

    def close(self) -> None:
        if self._batches:
            self._batches.close()
        self.ahead, self._batches = range(0), None


class KeptPieces:
    """Pieces in memory, of which the oldest go beyond `max_bytes`.

    Where the dropped ones would be decoded again and again, all come from a mapped copy instead.
    Neither the footers nor `in_order` can rule that out: a token budget jumps about unshuffled.
    """

    def __init__(self, decoder: PieceDecoder, max_bytes: float, in_order: bool) -> None:
        self.decoder, self.max_bytes, self.in_order = decoder, max_bytes, in_order
        self.fits, self.may_copy = decoder.estimated_bytes <= max_bytes, True
        self.mapped = None if self.fits or in_order else MappedPieces(decoder)
        self._start_empty()

    def _start_empty(self) -> None:
        self.kept: OrderedDict[int, Any] = OrderedDict()
        self.kept_bytes = self.batches_made = 0
        self._last_miss, self._returns = -1, deque[int](maxlen=RETURNS)
        self._cursors: dict[int, Cursor] = {}

    def __getstate__(self) -> dict[str, Any]:
        names = "decoder", "max_bytes", "in_order", "fits", "may_copy", "mapped"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_empty()

    def for_a_batch(self) -> Any:
        """A function from a piece's number to its rows."""
        self.batches_made += 1
        return self.mapped.get if self.mapped else self._get

    def release_files(self) -> None:
        self._cursors = {}  # one that a thread is using closes its file when that is done

    def _get(self, piece: int) -> Any:
        if (batch := self.kept.get(piece)) is not None:
            return batch
        # A forked process shares its parent's place in the file, and may find the lock taken.
        cursor = self._cursors.setdefault(os.getpid(), Cursor())
        with cursor.lock:
            if (batch := self.kept.get(piece)) is not None:
                return batch
            if self.may_copy and self._is_thrashing(piece):
                cursor.close()
                self._turn_to_a_copy()
            return self.mapped.get(piece) if self.mapped else self._decode(cursor, piece)

    def _decode(self, cursor: Cursor, piece: int) -> Any:
        last, wanted = self.decoder.of_group(piece)[-1] if self.fits else piece, None
        for at, batch in cursor.until(self.decoder, piece, last):
            self._keep(at, batch)
            wanted = batch if at == piece else wanted
            if wanted is not None and not self.fits:
                break
        return wanted

    def _keep(self, piece: int, batch: Any) -> None:
        if self.kept.setdefault(piece, batch) is batch:
            self.kept_bytes += batch.get_total_buffer_size()
        # Two stay, for the batches that lie across an edge.
        while self.kept_bytes > self.max_bytes and len(self.kept) > 2:
            self.kept_bytes -= self.kept.popitem(last=False)[1].get_total_buffer_size()
            self.fits = False

    def _is_thrashing(self, piece: int) -> bool:
        if self.fits or not self.in_order:
            return not self.fits
        if piece < self._last_miss:
            self._returns.append(self.batches_made)
        self._last_miss = piece
        returns = self._returns
        return len(returns) == RETURNS and returns[-1] - returns[0] < WITHIN_BATCHES

    def _turn_to_a_copy(self) -> None:
        self.may_copy = False
        try:
            self.mapped = MappedPieces(self.decoder)
        except DataError as error:  # the rows that are asked for may well be readable
            warnings.warn(f"Parquet is read slowly, without a copy. {error}", stacklevel=1)
        else:
            self.kept, self.kept_bytes = OrderedDict(), 0


# Values


class Unfit(Exception):
    """Some row does not have the form of its field."""


class PlainList(list[Any]):
    """A list that stays one in a batch, though it is empty or happens to look like an array."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        return np.array(list(self), object if dtype is None else dtype)

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (list(self),)


def _heads(files: Files, footers: list[Footer], kinds: dict[str, Any]) -> dict[str, Any]:
    """The first rows of the lists of numbers whose shape their type leaves open."""
    open_ended = {}
    for name, kind in kinds.items():
        sizes, item = _axes(kind)
        if None in sizes and _is_number(item):
            open_ended[name] = kind
    with_rows = [at for at, footer in enumerate(footers) if any(footer.rows)]
    if not (open_ended and with_rows):
        return {}
    decoder = PieceDecoder(files, footers[: with_rows[0] + 1], open_ended)
    try:
        with closing(decoder.decode(decoder.of_group(0))) as pieces:
            return dict(zip(open_ended, next(pieces).slice(0, 1000).columns, strict=True))
    except DataError as error:
        if getattr(error.__cause__, "errno", None):  # it may pass, and must not decide a type
            raise
        return {}


@dataclass(frozen=True)
class ParquetField:
    """Gives a column one form, whichever rows a batch has."""

    name: str
    fill: Any
    """An Arrow scalar, for null rows."""
    item_fill: Any
    """An Arrow scalar, for nulls inside lists of numbers."""
    shape: tuple[int, ...] | None
    """Of a row, if that is a number or an array. Empty lists take their further axes from it."""
    is_text: bool
    is_list: bool
    looks_numeric: bool
    """Whether NumPy might take a row that is a Python list for an array."""

    @classmethod
    def of(cls, name: str, kind: Any, fill: Any, as_lists: bool, head: Any) -> "ParquetField":
        import pyarrow as pa

        sizes, item = _axes(kind)
        is_numeric, item_fill = _is_number(item), None
        if is_numeric and sizes and isinstance(fill, int | float):
            item_fill = _scalar(name, fill, item)
            for size in reversed(sizes):
                fill = [fill] * (size or 0)
        shape = tuple(size or 0 for size in sizes) if is_numeric else None
        field = cls(
            name,
            fill=None if fill is None else _scalar(name, fill, kind),
            item_fill=item_fill,
            shape=None if as_lists and sizes else shape,
            is_text=pa.types.is_large_string(kind),
            is_list=bool(sizes) or pa.types.is_map(kind),
            looks_numeric=_has_only_numbers(kind),
        )
        return field if head is None or field.shape is None else field._like(head)

    def _like(self, head: Any) -> "ParquetField":
        """A column whose first rows are no arrays is one of Python lists."""
        try:
            rows = self.values(head.drop_null())
        except Unfit:
            return replace(self, shape=None)
        return replace(self, shape=next((row.shape for row in rows if row.size), self.shape))

    def values(self, array: Any) -> Any:
        if self.fill is not None and array.null_count:
            array = _filled(array, self.fill)
        if self.item_fill is not None:
            array = _with_items_filled(array, self.item_fill)
        if self.shape is not None:
            return self._arrays(array, self.shape)
        if self.is_text:  # several times faster than to_pylist
            return array.to_numpy(zero_copy_only=False).tolist()
        rows = array.to_pylist()
        if not self.is_list:
            return rows
        if self.looks_numeric:
            return [row if row is None else PlainList(row) for row in rows]
        return [row if row is None or _holds_a_value(row) else PlainList(row) for row in rows]

    def _arrays(self, array: Any, shape: tuple[int, ...]) -> Any:
        """One array if the rows have one shape, else a list of them."""
        if array.null_count:
            other = ", add it to source.as_lists" if self.shape else ""
            raise Unfit(
                f"null is not {'a list of numbers' if shape else 'a number'}.\n"
                f"Set source.fill.{self.name}{other}, or pass loader.on_error=skip."
            )
        if not shape:
            return array.to_numpy(zero_copy_only=False)
        inner = shape[1:]
        items = self._arrays(array.flatten(), inner)
        size = getattr(array.type, "list_size", None)
        if not len(items):
            return np.empty((len(array), 0, *inner), items.dtype)
        if size and isinstance(items, np.ndarray):
            return items.reshape(len(array), size, *items.shape[1:])
        edges = np.arange(len(array) + 1) * size if size else array.offsets.to_numpy()
        lengths = edges[1:] - edges[:-1]
        if isinstance(items, np.ndarray) and lengths.min() == lengths.max():
            return items.reshape(len(array), lengths[0], *items.shape[1:])
        rows = [items[start:stop] for start, stop in pairwise((edges - edges[0]).tolist())]
        if not inner:
            return rows
        empty = np.empty((0, *inner), items[0].dtype)
        return [self._stacked(row) if len(row) else empty for row in rows]

    def _stacked(self, parts: Any) -> np.ndarray:
        if isinstance(parts, np.ndarray):
            return parts
        if len({part.shape for part in parts}) > 1:
            raise Unfit(
                "its inner lists differ in length, so it is no array.\n"
                "Add it to source.as_lists, or pass loader.on_error=skip."
            )
        return np.stack(parts)


def _has_only_numbers(kind: Any) -> bool:
    from pyarrow import types

    _, item = _axes(kind)
    if types.is_map(item):
        return _is_number(item.key_type) and _has_only_numbers(item.item_type)
    return _is_number(item)


def _holds_a_value(row: Any) -> bool:
    return not isinstance(row, list) or any(map(_holds_a_value, row))


def _scalar(name: str, fill: Any, kind: Any) -> Any:
    import pyarrow as pa

    try:
        scalar = pa.scalar(fill, None if pa.types.is_null(kind) else kind)
        if pa.types.is_integer(_axes(kind)[1]) and scalar.as_py() != fill:
            raise ValueError(f"{fill} would become {scalar.as_py()}.")
    except (TypeError, ValueError, OverflowError, NotImplementedError) as error:
        raise ConfigError(
            f"source.fill.{name} is no {kind}: {error}\nGive a value of that type."
        ) from None
    return scalar


def _filled(array: Any, fill: Any) -> Any:
    import pyarrow as pa

    return pa.repeat(fill, len(array)) if pa.types.is_null(array.type) else array.fill_null(fill)


def _with_items_filled(array: Any, fill: Any) -> Any:
    if not _is_list(array.type):
        return array.fill_null(fill) if array.null_count else array
    items = array.flatten()
    if (filled := _with_items_filled(items, fill)) is items:
        return array
    return _lists_of(filled, _lengths(array), array.is_null()).cast(array.type)
