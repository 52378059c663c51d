"""What the files' footers say, and the columns on which they agree."""

import json
import os
from collections.abc import Iterable, Iterator
from typing import IO, Any, NamedTuple

from pipelines import ConfigError, DataError

from .folders import key_values
from .plain_types import common_type, plain_type

_FIRST_READ_BYTES = 64 << 10


class Footer(NamedTuple):
    rows: list[int]
    """Of each row group."""
    sizes: dict[str, int]
    """The bytes of each column when decoded, but for text that repeats."""
    texts: list[str]
    """The columns with text or bytes in them."""
    schema: str
    """Of plain types."""
    classes: dict[str, list[str]]
    """The class names that Hugging Face has noted for columns."""
    chunks: dict[str, list[list[int]]]
    """For each column, where it starts and stops in each row group."""
    place: list[int]
    """The start and stop of what pyarrow reads to get the footer."""

    def stored_bytes(self, group: int, columns: Iterable[str]) -> int:
        return sum(stop - start for start, stop in (self.chunks[name][group] for name in columns))


def read_footer(opened: IO[bytes]) -> Iterator[dict[str, Any]]:
    import pyarrow as pa
    import pyarrow.parquet

    with pyarrow.parquet.ParquetFile(opened) as file:
        metadata, schema = file.metadata, file.schema_arrow
        groups = [metadata.row_group(at) for at in range(metadata.num_row_groups)]
        names = [path[0] for path in file.reader.column_paths]
        sizes, texts = dict.fromkeys(schema.names, 0), set()
        chunks: dict[str, list[list[int]]] = {name: [] for name in names}
        for number, group in enumerate(groups):
            for at, name in enumerate(names):
                chunk = group.column(at)
                # Encodings make a column look smaller than it is when decoded.
                sizes[name] += max(chunk.total_uncompressed_size, 8 * chunk.num_values)
                if chunk.physical_type.endswith("BYTE_ARRAY"):
                    texts.add(name)
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                if len(chunks[name]) == number:  # a nested column has several chunks in a row
                    chunks[name].append([start, 0])
                chunks[name][-1][1] = start + chunk.total_compressed_size
        plain = pa.schema([(field.name, plain_type(field)) for field in schema])
        rows = [group.num_rows for group in groups]
        types = plain.serialize().to_pybytes().hex()
        end = opened.seek(0, os.SEEK_END)
        place = [max(0, end - max(metadata.serialized_size + 8, _FIRST_READ_BYTES)), end]
        classes = _noted_classes(schema)
        yield Footer(rows, sizes, sorted(texts), types, classes, chunks, place)._asdict()


def _noted_classes(schema: Any) -> dict[str, list[str]]:
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            column: list(map(str, feature["names"]))
            for column, feature in features.items()
            if isinstance(feature, dict) and feature.get("_type") == "ClassLabel"
        }
    except (KeyError, TypeError, ValueError, AttributeError):  # another writer made the file
        return {}


def chosen_columns(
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
    values = {name: key_values(name, keys) for name in chosen if name in in_folders}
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
            common = None if str in (type(own), type(agreed)) else common_type(agreed, own)
            if common is None:
                raise DataError(
                    f'{path} has {own} in the column "{name}", but {settled_by} has {agreed}.\n'
                    "Narrow source.path, or set source.columns to those that agree."
                )
            agreed, settled_by = common, settled_by if common == agreed else path
    return agreed
