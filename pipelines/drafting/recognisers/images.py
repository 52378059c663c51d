"""Images alone, in class folders or with a table of labels. The source finds those itself."""

import posixpath
from contextlib import suppress

from pipelines.core.errors import DataError, listed
from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.heads import text_head_of
from pipelines.drafting.kinds import stem_of
from pipelines.drafting.look import Look
from pipelines.drafting.names import in_order, split_of, split_word, words_of
from pipelines.drafting.presets import from_preset, shipped_transforms
from pipelines.drafting.recognisers.partners import class_folders_of
from pipelines.drafting.yaml_writing import inline
from pipelines.sources.images.label_search import METADATA
from pipelines.sources.images.labels import LABEL_COLUMNS
from pipelines.sources.split_names import is_split, mixed_splits


def tables_of_labels(look: Look) -> list[str]:
    """Those that the `images` source takes unasked."""
    found = []
    for name in look.of_kind("csv", "tsv", "jsonl", "parquet"):
        folder, own = posixpath.split(name)
        is_delimited = own.lower().endswith((".csv", ".tsv"))
        is_beside = is_delimited and posixpath.join(folder, "images") in look.folders
        is_named = own in METADATA or (is_delimited and stem_of(own).lower() == "labels")
        if is_named or (is_beside and not split_word(own) and _has_label_column(look, name)):
            found.append(name)
    return found


def draft_images(look: Look, names: list[str], labels: list[str] | None = None) -> Draft:
    """`labels` are files with the classes of one image each."""
    tables = tables_of_labels(look)
    if any(posixpath.basename(name) in METADATA for name in tables):
        draft = from_preset("imagefolder")
    else:
        draft = new_draft("A folder of images", "images")
        draft.config["transforms"] = shipped_transforms("images")
    in_splits = [name for name in names if _split_folder(name) is not None]
    has_split_folders = 2 * len(in_splits) > len(names)
    top = ""
    if has_split_folders:
        top = _split_folder(min(in_splits, key=lambda name: split_of(name) != "train")) or ""
        names = [name for name in in_splits if _split_folder(name) == top]
        draft.splits = in_order(split_of(name.removeprefix(top)) for name in names)
    elif not look.only_file:
        draft.splits = in_order(mixed_splits([look.path(name) for name in names], look.root))
        top = _wrapping_folder([*names, *tables, *(labels or ())])
    draft.source["path"] = look.only_file or look.path(top)
    if draft.splits or "by_split" in draft.source:
        draft.source["by_split"] = bool(draft.splits)
    draft.reads([*names, *tables, *(labels or ())])
    if not (tables or labels):
        _tell_of_classes(draft, names)
    return draft


def _has_label_column(look: Look, name: str) -> bool:
    with suppress(DataError):
        first = "".join(text_head_of(look, name).lines[:1]).lower()
        return bool(set(words_of(first)) & set(LABEL_COLUMNS))
    return False


def _split_folder(name: str) -> str | None:
    """The folder that holds the folder of the file's split. A toy_train/ of images is a class."""
    *folders, _ = name.split("/")
    for depth, folder in enumerate(folders):
        if is_split(folder) or (split_word(folder) and depth < len(folders) - 1):
            return "/".join(folders[:depth])
    return None


def _wrapping_folder(names: list[str]) -> str:
    """One folder that holds everything would be the only class."""
    return posixpath.commonpath(list({posixpath.dirname(name) for name in names}))


def _tell_of_classes(draft: Draft, names: list[str]) -> None:
    own = [name for name in names if split_of(name) in (None, *draft.splits[:1])] or names
    classes = class_folders_of(own)
    if len(classes) > 1:
        draft.doubt(
            "source",
            f"The folders {listed(map(inline, classes), 4)} are taken as classes. If they are "
            "not, add labels: none.",
        )
