"""Parquet files, by their footers and their first rows."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from typing import Any

from pipelines.core.errors import ConfigError, DataError, first_line, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_choice import choose_files
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.kinds import MEDIA, kind_of
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.decoding import add_decoder, add_transforms
from pipelines.drafting.recognisers.path_columns import decode_paths
from pipelines.drafting.recognisers.values import Rows, judge_values
from pipelines.drafting.yaml_writing import inline

_ROWS_JUDGED = 100
_MOST_BYTES_READ = 4 << 20


def draft_parquet(tree: FileTree, names: list[str]) -> Draft | None:
    if find_spec("pyarrow") is None:
        raise ConfigError(
            f"{tree.path(names[0])} is Parquet, which needs pyarrow.\n"
            'pip install "batch-pipelines[parquet]"'
        )
    # As the source does, which passes over logs such as _delta_log/.
    names = [name for name in names if tree.only_file or "/_" not in f"/{name}"]
    if not names:
        return None
    choice = choose_files(tree, names, lambda name: _column_names(tree, name))
    with _opened(tree, choice.first) as file:
        schema, features = file.schema_arrow, _features(file.schema_arrow)
        rows, with_nulls = _first_rows(file), _columns_with_nulls(file)
    files = {each.name: _kind_of_file(each, features.get(each.name), rows) for each in schema}
    media = {name: kind for name, kind in files.items() if kind}

    has_images = "image" in media.values()
    draft = from_preset("hf_parquet") if has_images else new_draft("Parquet files", "parquet")
    draft.source.pop("columns", None)
    draft.comments.clear()
    choice.write_into(draft)
    _write_classes(draft, [name for name, each in features.items() if each == "ClassLabel"])
    if media:
        draft.config["decode"] = {}
        for name, kind in media.items():
            add_decoder(draft, name, kind)
        add_transforms(draft)
    else:
        decode_paths(draft, tree, choice.first, rows)
    _fill_nulls(draft, [each for each in schema if each.name in with_nulls])
    judge_values(draft, rows)
    _doubt_unseen_lists(draft, schema, rows)
    draft.explain("source", f"Columns: {listed(map(inline, schema.names), 12)}")
    return draft


@contextmanager
def _opened(tree: FileTree, name: str) -> Iterator[Any]:
    import pyarrow
    import pyarrow.parquet

    try:
        with tree.store.open(tree.path(name)) as file:
            yield pyarrow.parquet.ParquetFile(file)
    except (pyarrow.ArrowException, OSError) as error:
        raise DataError(
            f"{tree.path(name)} cannot be read as Parquet: {first_line(str(error))}\nCopy it "
            "again. In a git clone, run git lfs pull."
        ) from None


def _column_names(tree: FileTree, name: str) -> list[str]:
    with _opened(tree, name) as file:
        return list(file.schema_arrow.names)


def _features(schema: Any) -> dict[str, str]:
    """What Hugging Face says that each column is."""
    try:
        features = json.loads(schema.metadata[b"huggingface"])["info"]["features"]
        return {
            name: each.get("_type", "") for name, each in features.items() if type(each) is dict
        }
    except (TypeError, KeyError, ValueError, AttributeError):
        return {}


def _chunks(file: Any, group: int) -> list[tuple[str, Any]]:
    """Each with the name of its column."""
    facts, names = file.metadata.row_group(group), file.schema_arrow.names
    chunks = (facts.column(at) for at in range(facts.num_columns))
    paths = ((chunk.path_in_schema, chunk) for chunk in chunks)
    return [(path if path in names else path.partition(".")[0], chunk) for path, chunk in paths]


def _first_rows(file: Any) -> Rows:
    """Of the columns that are cheap to fetch, since a row group may take gigabytes."""
    if not file.metadata.num_row_groups:
        return []
    sizes = dict.fromkeys(file.schema_arrow.names, 0)
    for name, chunk in _chunks(file, 0):
        sizes[name] = sizes.get(name, 0) + chunk.total_compressed_size
    cheap, total = [], 0
    for name in sorted(sizes, key=sizes.__getitem__):
        total += sizes[name]
        if total <= _MOST_BYTES_READ:
            cheap.append(name)
    batch = next(file.iter_batches(_ROWS_JUDGED, [0], cheap, use_threads=False), None)
    try:
        return batch.to_pylist() if batch is not None and cheap else []
    except (ValueError, OverflowError):  # such as a date that Python lacks
        return []


def _columns_with_nulls(file: Any) -> set[str]:
    chunks = (
        each for group in range(file.metadata.num_row_groups) for each in _chunks(file, group)
    )
    return {name for name, chunk in chunks if chunk.statistics and chunk.statistics.null_count}


def _kind_of_file(column: Any, feature: str | None, rows: Rows) -> str | None:
    """For a column that holds whole files."""
    if feature and feature.lower() in MEDIA:
        return feature.lower()
    if not str(column.type).removeprefix("large_").startswith(("binary", "struct<bytes")):
        return None
    value = rows[0].get(column.name) if rows else None
    path, data = (value.get("path"), value["bytes"]) if isinstance(value, dict) else (None, value)
    if isinstance(data, bytes) and data.startswith((b"\xff\xd8\xff", b"\x89PNG")):
        return "image"
    by_name = {"img": "image", "jpg": "image"}.get(column.name, column.name)
    return next((kind for kind in (kind_of(path or ""), by_name) if kind in MEDIA), None)


def _write_classes(draft: Draft, labelled: list[str]) -> None:
    draft.source.pop("read_classes", None)
    if "label" in labelled or len(labelled) == 1:
        draft.source["read_classes"] = True


def _fill_nulls(draft: Draft, columns: list[Any]) -> None:
    from pyarrow import types

    floats = [each.name for each in columns if types.is_floating(each.type)]
    if floats:
        draft.source["fill"] = dict.fromkeys(floats, float("nan"))
        draft.doubt("source.fill", "Nulls become NaN. Write another value if that suits better.")
    whole = [e.name for e in columns if types.is_integer(e.type) or types.is_boolean(e.type)]
    if whole:
        draft.doubt(
            "source",
            "Some whole numbers are null, which is an error until you say what stands for them, "
            f"as in fill: {inline(dict.fromkeys(whole, -1))}.",
        )


def _doubt_unseen_lists(draft: Draft, schema: Any, rows: Rows) -> None:
    lists = (each.name for each in schema if str(each.type).startswith(("list<", "large_list<")))
    if unseen := [name for name in lists if not rows or name not in rows[0]]:
        draft.doubt(
            "source",
            f"The lists of {listed(map(inline, unseen))} were too large to look at. If they hold "
            f"numbers and differ in length, add transforms: {inline({'pad': {'fields': unseen}})}.",
        )
