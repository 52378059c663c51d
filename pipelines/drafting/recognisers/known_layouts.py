"""Well-known data sets, which the names of their folders and files give away."""

import posixpath
import re
from collections.abc import Callable
from typing import NamedTuple

import yaml

from pipelines.core.errors import listed
from pipelines.drafting.draft import SPLIT, Draft
from pipelines.drafting.file_tree import FileTree, spread
from pipelines.drafting.heads import head_of, text_head_of
from pipelines.drafting.kinds import kind_of
from pipelines.drafting.names import family_of, for_any_split, in_order, split_of, split_word
from pipelines.drafting.presets import from_preset
from pipelines.drafting.yaml_writing import inline

_TRAIN_OR_VAL = r"(?:train|val|valid|validation|dev|test)"
_COCO_FILE = (
    rf"(?:annotations/(?:instances_|annotations_)?{_TRAIN_OR_VAL}_?\d*"
    rf"|{_TRAIN_OR_VAL}/_annotations\.coco)\.json"
)


class _KnownLayout(NamedTuple):
    """The patterns start at the data set's own folder."""

    preset: str
    option: str
    sign: str
    """A file that only this layout has."""
    splits: str
    """The files that tell which splits there are."""
    reads: str


_LAYOUTS = (
    _KnownLayout(
        "coco", "root", _COCO_FILE, _COCO_FILE,
        rf"{_COCO_FILE}|(?:images/)?{_TRAIN_OR_VAL}\d*/.*\.(?:jpe?g|png)",
    ),
    _KnownLayout(
        "voc", "root", r"ImageSets/Segmentation/train\.txt",
        rf"ImageSets/Segmentation/{_TRAIN_OR_VAL}\.txt",
        r"(?:JPEGImages|SegmentationClass|ImageSets/Segmentation)/.*",
    ),
    _KnownLayout(
        "cityscapes", "root", r"gtFine/.*_gtFine_labelIds\.png", r"gtFine/.*_labelIds\.png",
        r"leftImg8bit/.*|gtFine/.*_labelIds\.png",
    ),
    _KnownLayout(
        "ade20k", "root", r"annotations/\w+/ADE_\w+\.png", r"annotations/.*\.png",
        r"(?:images|annotations)/(?:training|validation)/.*",
    ),
    _KnownLayout(
        "celeba", "path", r"list_attr_celeba\.txt", "",
        r"img_align_celeba/.*|list_attr_celeba\.txt|list_eval_partition\.txt",
    ),
    _KnownLayout(
        "tiny_imagenet", "path", r"val/val_annotations\.txt", r".*\.JPEG",
        r".*\.JPEG|val/val_annotations\.txt",
    ),
    _KnownLayout(
        "imagenet", "path", r"(?:ILSVRC/Data/CLS-LOC/|ILSVRC2012_img_)?train/n\d{8}/[^/]*\.JPEG",
        r".*\.JPEG",
        r".*\.JPEG|LOC_val_solution\.csv|val\.txt|.*validation_(?:ground_truth|synset_labels)\.txt"
        r"|.*devkit.*/meta\.mat",
    ),
    _KnownLayout(
        "librispeech", "root", r"(?:[^/]+/)?\d+/\d+/\d+-\d+\.trans\.txt", r".*\.trans\.txt",
        r".*\.(?:flac|trans\.txt)",
    ),
    _KnownLayout(
        "dpr", "root", r"(?:.*/)?biencoder-[^/]*\.json(?:\.gz)?", r"(?:.*/)?biencoder-.*",
        r"(?:.*/)?(?:biencoder-|psgs_w100\.tsv)[^/]*",
    ),
)  # fmt: skip


def draft_known_layout(tree: FileTree) -> Draft | None:
    if draft := _draft_yolo(tree):
        return draft
    for layout in () if tree.only_file else _LAYOUTS:
        if draft := _draft_layout(tree, layout):
            return draft
    return _draft_coco_file(tree)


def _draft_layout(tree: FileTree, layout: _KnownLayout) -> Draft | None:
    sign = re.compile(rf"((?:.*?/)??){layout.sign}", re.DOTALL)
    top = next((found[1] for found in map(sign.fullmatch, tree.files) if found), None)
    if top is None:
        return None
    inside = [name.removeprefix(top) for name in tree.files if name.startswith(top)]
    if not _HAS_ITS_PARTS.get(layout.preset, bool)(inside):
        return None
    draft = from_preset(layout.preset)
    draft.source[layout.option] = tree.path(top.rstrip("/"))
    draft.reads(top + name for name in inside if re.fullmatch(layout.reads, name))
    named = [name for name in inside if re.fullmatch(layout.splits, name)]
    draft.splits = in_order(map(split_of, named))
    if isinstance(by_split := draft.source.get("by_split"), dict):
        draft.splits = by_split["names"]
    elif by_split and not draft.splits:  # one part, such as train-clean-100
        draft.source["by_split"] = False
    elif by_split:
        _doubt_several_sets(draft, [name for name in named if split_of(name) == "train"])
    return draft


def _doubt_several_sets(draft: Draft, names: list[str]) -> None:
    """Such as DPR's nq and trivia, or LibriSpeech's clean and other."""
    sets = {family_of(name): name for name in names}
    if len(sets) > 1:
        draft.doubt(
            "source.path",
            f"Several sets of files are read as one: {listed(map(inline, sets.values()), 4)}. "
            "Narrow this glob for one of them.",
        )


_HAS_ITS_PARTS: dict[str, Callable[[list[str]], bool]] = {
    "coco": lambda names: any(kind_of(name) == "image" for name in names),
    "dpr": lambda names: any("psgs_w100.tsv" in name for name in names),
}


def _draft_yolo(tree: FileTree) -> Draft | None:
    files = [name for name in tree.files if name.lower().endswith((".yaml", ".yml"))]
    for name in sorted(files, key=lambda name: (name.count("/"), "data." not in name))[:8]:
        try:
            keys = yaml.load(text_head_of(tree, name).text, yaml.BaseLoader)
        except (yaml.YAMLError, RecursionError):
            continue
        if isinstance(keys, dict) and "train" in keys and keys.keys() & {"names", "nc"}:
            draft, top = from_preset("yolo"), posixpath.dirname(name)
            draft.source["path"] = tree.path(name)
            draft.splits = [split for split in ("train", "val", "test") if keys.get(split)]
            parts = re.compile(r"(.*/)?(images|labels)/.*|(.*/)?(train|val|test)\w*\.txt")
            own = (each for each in tree.files if each.startswith(top) and parts.fullmatch(each))
            draft.reads([name, *own])
            return draft
    return None


def _draft_coco_file(tree: FileTree) -> Draft | None:
    """By its contents, whatever it is called."""
    if not (tree.only_file or tree.of_kind("image")):
        return None
    files = [name for name in tree.of_kind("jsonl") if name.lower().endswith(".json")]
    found = [name for name in spread(files, 8) if _is_coco(head_of(tree, name)[0])]
    if not found:
        return None
    first = min(found, key=lambda name: ("instances" not in name, split_of(name) != "train"))
    own = [name for name in found if family_of(name) == family_of(first)]
    draft = from_preset("coco")
    del draft.source["root"]
    has_splits = bool(split_word(first)) and not tree.only_file
    draft.source["annotations"] = tree.path(for_any_split(first) if has_splits else first)
    draft.splits = in_order(map(split_of, own)) if has_splits else []
    draft.reads([*(own if has_splits else [first]), *tree.of_kind("image")])
    example = inline(tree.path(f"images/{SPLIT}" if has_splits else "images"))
    draft.doubt(
        "source.annotations",
        "The images are sought beside this file and in the usual folders. If they lie elsewhere, "
        f"add their folder, as in path: {example}.",
    )
    return draft


def _is_coco(head: bytes) -> bool:
    """The images or the annotations come first, and may fill the head."""
    has_images = re.search(rb'"images"\s*:\s*\[\s*\{', head) and b'"file_name"' in head
    has_boxes = re.search(rb'"annotations"\s*:\s*\[', head) and b'"category_id"' in head
    is_one_object = head.lstrip().startswith(b"{") and not re.search(rb"\}\r?\n\{", head)
    return is_one_object and bool(has_images or has_boxes)
