"""Images alone, in class folders or with a table of labels. The source finds those itself."""

import posixpath
from collections import Counter
from contextlib import suppress

from pipelines.core.errors import DataError, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import text_head_of
from pipelines.drafting.kinds import stem_of
from pipelines.drafting.names import for_any_split, in_order, split_of, split_word, words_of
from pipelines.drafting.presets import from_preset, shipped_transforms
from pipelines.drafting.recognisers.partners import class_folders_of
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.images.label_search import METADATA
from pipelines.sources.images.labels import LABEL_COLUMNS
from pipelines.sources.split_names import is_split, mixed_splits


def tables_of_labels(tree: FileTree) -> list[str]:
    """Those that the `images` source takes unasked."""
    found, with_images = [], set(map(posixpath.dirname, tree.of_kind("image")))
    for name in tree.of_kind("csv", "tsv", "jsonl", "parquet"):
        folder, own = posixpath.split(name)
        is_delimited = own.lower().endswith((".csv", ".tsv"))
        is_beside = is_delimited and posixpath.join(folder, "images") in tree.folders
        is_near = is_beside or (is_delimited and folder in with_images)
        is_named = own in METADATA or (is_near and stem_of(own).lower() == "labels")
        if is_named or (is_beside and not split_word(own) and _has_label_column(tree, name)):
            found.append(name)
    return found


def draft_images(tree: FileTree, names: list[str], labels: list[str] | None = None) -> Draft:
    """`labels` are files with the classes of one image each."""
    tables = tables_of_labels(tree)
    if any(posixpath.basename(name) in METADATA for name in tables):
        draft = from_preset("imagefolder")
    else:
        draft = new_draft("A folder of images", "images")
        draft.config["transforms"] = shipped_transforms("images")
    read = _write_split_folders(draft, tree, names)
    if not read:
        read, top = names, _wrapping_folder([*names, *tables, *(labels or ())])
        draft.source["path"] = tree.only_file or tree.path(top)
        draft.splits = in_order(mixed_splits([tree.path(name) for name in names], tree.root))
        if draft.splits or "by_split" in draft.source:
            draft.source["by_split"] = bool(draft.splits)
    names = read
    draft.reads([*names, *tables, *(labels or ())])
    if not (tables or labels):
        _tell_of_classes(draft, names)
    return draft


def _has_label_column(tree: FileTree, name: str) -> bool:
    with suppress(DataError):
        first = "".join(text_head_of(tree, name).lines[:1]).lower()
        return bool(set(words_of(first)) & set(LABEL_COLUMNS))
    return False


def _write_split_folders(draft: Draft, tree: FileTree, names: list[str]) -> list[str]:
    """Gives the images that lie in them, or none if the splits have no folders."""
    folders = {name: folder for name in names if (folder := _split_folder(name))}
    if not folders:
        return []
    counts = Counter(folders.values())
    first = min(counts, key=lambda folder: (split_of(folder) != "train", -counts[folder]))
    own = [folder for folder in counts if for_any_split(folder) == for_any_split(first)]
    if len(own) == 1 and 2 * len(folders) <= len(names):
        return []  # one class may well be called "train"
    top, name = posixpath.split(first)
    if is_split(name) and len(own) > 1:  # the source then knows each spelling
        draft.source.update(path=tree.path(top), by_split=True)
        draft.splits = in_order(map(split_of, own))
    else:
        draft.source.update(path=tree.path(for_any_split(first)), by_split=False)
        draft.splits = in_order(map(split_word, own))
    return [name for name, folder in folders.items() if folder in own]


def _split_folder(name: str) -> str | None:
    """The highest of a file's folders that is named for a split."""
    *folders, _ = name.split("/")
    depth = next((at for at, folder in enumerate(folders) if split_word(folder)), None)
    return None if depth is None else "/".join(folders[: depth + 1])


def _wrapping_folder(names: list[str]) -> str:
    """One folder that holds everything would be the only class."""
    return posixpath.commonpath(list({posixpath.dirname(name) for name in names}))


def _tell_of_classes(draft: Draft, names: list[str]) -> None:
    own = [name for name in names if draft.splits and split_of(name) == "train"] or names
    classes = class_folders_of(own)
    if len(classes) > 1:
        draft.doubt(
            "source",
            f"Folders such as {listed(map(inline, classes[:3]))} are taken as classes. If they "
            "are not, add labels: none.",
        )
