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
    """Rows of Parquet files. Needs the extra `parquet`.

    ```yaml
    source: {type: parquet, path: imdb/plain_text, by_split: true, columns: [text, label]}
    ```

    A column has the same form in every batch:

    - Numbers and booleans keep their type. Lists of numbers, at any depth, become arrays. So do
      `fixed_shape_tensor`, with its permutation applied, and Hugging Face's `Array2D` to `Array5D`.
      A null in any of these is an error without `fill`. An empty list has the further axes of the
      first one that is not empty.
    - Structs, maps and other lists become dicts, lists of pairs and lists. Text, bytes, decimals,
      UUIDs, dates and times become Python values. A null in these is `None`. A time of day with
      nanoseconds is an error.
    - A row whose inner lists differ in length or hold nulls cannot be an array. If there is one
      among the first 1,000 rows, the whole column comes as Python lists. A later one is an error
      that asks for `as_lists`.
    - Images and audio stay bytes, or Hugging Face's `{bytes, path}`, until `decode` reads them.

    Files must agree on each column's type. Dictionaries, large or fixed-size lists, the order of a
    struct's members and a column that is all null make no difference, and files without rows are
    ignored.

    In a folder, names that start with `_` or `.` are passed over, as in pyarrow. A glob takes
    whatever it matches, except under `_temporary`. Partition folders such as `year=2024/` become
    fields if all files have that key or `columns` names it. A key is int64 if all its values are
    plain whole numbers, and else text, so `007` stays as it is. A stored column of the same name
    wins. It warns of a key that only some files have, and of a Delta table, whose log is not read.

    A row group can be decoded only from its start. In order, or if the columns fit in `memory_mb`,
    each is decoded once, in pieces of about 4 MB, of which at least two are kept. A shuffle, a
    token budget or packing over more data first unpacks the columns into the cache, at their
    decoded size. If the footers do not show that need, it happens during the first batches. A local
    row group of up to 32 MB is read from the disk at once. Remote files that are shuffled in blocks
    need no such copy: see docs/reference/buckets.md#parquet.

    Args:
        path: A file, folder, glob or list of them. In a folder it takes `.parquet`, `.parq` and
            `.pq`.
        columns: The columns and partition keys to read, by default all. `{old: new}` renames them
            too.
        by_split: `true` takes only the files that have the split in their path, and `false` all.
        read_classes: Fills `loader.classes` with the names that Hugging Face stored for `label`, or
            for the only field that has any.
        fill: `{name: value}` for nulls. In a column of lists, a list replaces null rows. A number
            replaces null items, and makes a null row empty, or full of that number if its shape is
            fixed.
        as_lists: Columns of lists of numbers to give as Python lists, with `None` for a null.
        memory_mb: How much decoded data each process keeps in memory.
    """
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
