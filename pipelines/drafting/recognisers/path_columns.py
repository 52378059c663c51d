"""Finds the columns whose values name images, audio or video, and decodes them."""

import posixpath
from collections.abc import Iterator
from typing import Any, NamedTuple

from pipelines.core.urls import below, is_absolute
from pipelines.drafting.draft import Draft
from pipelines.drafting.file_tree import FileTree, spread
from pipelines.drafting.kinds import MEDIA, kind_of, suffix_of
from pipelines.drafting.names import for_any_split, split_of, split_word
from pipelines.drafting.recognisers.decoding import add_decoder, add_transforms
from pipelines.drafting.recognisers.segments import write_segments
from pipelines.drafting.recognisers.values import Rows, columns_of
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.images.labels import LABEL_COLUMNS

_MOST_COLUMNS = 30
_MOST_FOLDERS = 12
_VALUES_TRIED = 3


class _Whereabouts(NamedTuple):
    folder: str
    suffix: str
    """What the values lack."""


def decode_paths(draft: Draft, tree: FileTree, table: str, rows: Rows) -> list[str]:
    """Gives those columns."""
    columns = dict(list(columns_of(rows).items())[:_MOST_COLUMNS])
    decoded, has_splits = [], bool(draft.splits)
    for name, values in columns.items():
        if not all(isinstance(value, str) and 0 < len(value) < 1000 for value in values):
            continue
        found = _whereabouts(tree, table, values)
        kind = kind_of(values[0] + (found.suffix if found else ""))
        if kind not in MEDIA:
            continue
        field = name if kind in columns or kind in draft.config.get("decode", {}) else kind
        options: dict[str, Any] = {} if field == name else {"from": name}
        if found and found.folder != posixpath.dirname(table):
            folder = for_any_split(found.folder) if has_splits else found.folder
            options["root"] = tree.path(folder)
            if folder != found.folder:
                draft.splits = [_as_spelled(tree, folder, split) for split in draft.splits]
        if found and found.suffix:
            options["suffix"] = found.suffix
        add_decoder(draft, field, kind, options)
        if kind == "audio":
            write_segments(draft, field, list(columns), values)
        draft.reads(_named_files(tree, kind, found, has_splits))
        decoded.append(name)
        if not found and not is_absolute(values[0]):
            draft.doubt(
                f"decode.{field}",
                f"{inline(values[0])} in the column {inline(name)} was not found. Add the folder "
                "at which it starts, as root: FOLDER. Remove this entry to keep it as text.",
            )
    if decoded:
        draft.explain("decode", "Only the files that the rows name are read.")
        add_transforms(draft)
    if "image" in draft.config.get("decode", {}):
        _doubt_class_names(draft, tree, table, columns)
    return decoded


def _doubt_class_names(
    draft: Draft, tree: FileTree, table: str, columns: dict[str, list[Any]]
) -> None:
    for name in filter(columns.__contains__, LABEL_COLUMNS):
        if all(isinstance(value, str) and not value.isdecimal() for value in columns[name]):
            labels = tree.path(for_any_split(table) if draft.splits else table)
            source = {"type": "images", "path": "FOLDER", "labels": labels, "unpaired": "leave_out"}
            draft.doubt(
                "source",
                f"The column {name} stays text. For class numbers, write source: {inline(source)}, "
                "and remove decode.",
            )


def _whereabouts(tree: FileTree, table: str, values: list[str]) -> _Whereabouts | None:
    has_suffix = kind_of(values[0]) in MEDIA
    if is_absolute(values[0]) or (not has_suffix and len(set(values)) < len(values)):
        return None  # classes such as 0 and 1 would pass for the names of 0.jpg and 1.jpg
    for place in dict.fromkeys(_places(tree, table, has_suffix)):
        paths = (below(tree.path(place.folder), value + place.suffix) for value in values)
        if all(tree.store.kind(path) == "file" for path in spread(list(paths), _VALUES_TRIED)):
            return place
    return None


def _places(tree: FileTree, table: str, has_suffix: bool) -> Iterator[_Whereabouts]:
    if has_suffix:
        yield from (_Whereabouts(folder, "") for folder in (posixpath.dirname(table), ""))
    split = split_of(table)
    own = [name for name in tree.of_kind(*MEDIA) if not split or split_of(name) in (None, split)]
    for name in spread(own, _MOST_FOLDERS):
        folder, suffix = posixpath.dirname(name), "" if has_suffix else suffix_of(name)
        yield from (_Whereabouts(each, suffix) for each in (folder, posixpath.dirname(folder)))


def _as_spelled(tree: FileTree, folder: str, split: str) -> str:
    """`root` is taken as it is written."""
    alike = (name for name in tree.folders if for_any_split(name) == folder)
    return next((split_word(name) or split for name in alike if split_of(name) == split), split)


def _named_files(
    tree: FileTree, kind: str, found: _Whereabouts | None, has_splits: bool
) -> list[str]:
    general = for_any_split if has_splits else str
    start = posixpath.join(general(found.folder), "") if found else ""
    return [name for name in tree.of_kind(kind) if general(name).startswith(start)]
