"""Parquet files, through pyarrow.

A row group can be decoded only from its start. Read in order, or if all fit in memory, each is
decoded once, in pieces. Otherwise the chosen columns are decoded once into the cache, and mapped.
Remote files that are shuffled in blocks are decoded only as their row groups are reached.
"""

from importlib.util import find_spec
from typing import Any

from pipelines import ConfigError, Context, Files, field_names, register
from pipelines import DataError as DataError

from .classes import class_names
from .decoding import PieceDecoder
from .doubts import doubt_keys_left_out, doubt_large_copy, doubt_table_format, doubt_undecoded_files
from .fetching import BYTES_AHEAD
from .fields import ParquetField, first_rows
from .folders import partition_keys, without_hidden
from .footers import Footer, chosen_columns, read_footer
from .keeping import KeptPieces
from .reader import ParquetReader, RowGroupReader
from .streaming import StreamedPieces

SUFFIXES = (".parquet", ".parq", ".pq")


@register.source("parquet")
def parquet(
    context: Context,
    path: str | list[str],
    columns: list[str] | dict[str, str | None] | None = None,
    fill: dict[str, Any] | None = None,
    memory_mb: float = 256,
    as_lists: list[str] | None = None,
    by_split: bool | None = None,
    read_classes: bool = False,
) -> Any:
    """The rows of Parquet files. Lists of numbers become arrays, and structs become dicts."""
    if find_spec("pyarrow") is None:
        raise ConfigError(
            'The parquet source needs pyarrow.\npip install "batch-pipelines[parquet]"'
        )
    patterns, fill, as_lists = [path] if isinstance(path, str) else path, fill or {}, as_lists or []
    new_names = field_names(columns, fill=fill, as_lists=as_lists)
    listed = Files(context, path, SUFFIXES, by_split=by_split)
    files = without_hidden(context, listed, patterns)
    footers = [Footer(**footer) for (footer,) in files.index(read_footer, opened=True)]
    folders = partition_keys(files.locations, patterns)
    named = {"columns": list(new_names), "fill": list(fill), "as_lists": as_lists}
    kinds, keys = chosen_columns(files.locations, footers, folders, named)
    new_names = new_names or {name: name for name in kinds}
    doubt_table_format(context, patterns)
    if not columns:
        doubt_keys_left_out(context, files.locations, folders, kinds)
        doubt_undecoded_files(context, kinds)

    stored = {name: kind for name, kind in kinds.items() if name not in keys}
    decoder = PieceDecoder(files, footers, stored)
    is_large = decoder.estimated_bytes > memory_mb * 1e6
    pieces: KeptPieces | StreamedPieces
    reader: type[ParquetReader]
    is_slow_to_fetch = is_large or decoder.estimated_bytes > BYTES_AHEAD
    is_by_group = context.access == "in blocks" or (
        context.access == "in order" and context.is_on_cluster
    )
    if is_slow_to_fetch and is_by_group and files.cache_bytes:
        pieces, reader = StreamedPieces(decoder), RowGroupReader
    else:
        if is_large and context.access != "in order":
            doubt_large_copy(context, files, decoder.estimated_bytes)
        pieces = KeptPieces(decoder, memory_mb * 1e6, context.access == "in order")
        reader = ParquetReader
    heads = first_rows(files, footers, stored)
    fields = [
        ParquetField.of(name, kind, fill.get(name), name in as_lists, heads.get(name))
        for name, kind in kinds.items()
    ]
    counts = [sum(footer.rows) for footer in footers]
    source = files.rows(counts, reader(counts, pieces, keys, fields, new_names))
    source.row_group_sizes = [rows for footer in footers for rows in footer.rows]
    if read_classes:
        source.classes = class_names(files.locations, footers, new_names)
    hidden = len(listed.locations) - len(files.locations)
    source.facts["files passed over"] = listed.facts["files passed over"] + hidden
    return source


Parquet = parquet  # for configs that name it as a `_target_`
