"""Images, audio or video, alone or with masks, captions and other partners."""

import re

import numpy as np
from PIL import Image

from pipelines.drafting.draft import Draft, new_draft
from pipelines.drafting.file_tree import FileTree
from pipelines.drafting.heads import text_head_of
from pipelines.drafting.kinds import MEDIA, kind_of
from pipelines.drafting.presets import from_preset
from pipelines.drafting.recognisers.decoding import add_decoder, add_transforms
from pipelines.drafting.recognisers.images import draft_images
from pipelines.drafting.recognisers.partners import MASK_WORDS, Role, find_partners, write_partners
from pipelines.drafting.yaml_writing import inline

_DECODERS = {"text": "text", "jsonl": "json", "npy": "array"}
_BOX_LINE = re.compile(r"\d+(\s+[\d.e-]+){4,}\s*")
_MOST_PIXELS_READ = 1 << 24


def draft_media(tree: FileTree, names: list[str]) -> Draft:
    kind = kind_of(names[0])
    roles = find_partners(tree.of_kind(*MEDIA, *_DECODERS), kind)
    labels = next((each for role, each in roles.items() if _is_labels(role)), [])
    if kind == "image" and len(roles) == 1:
        return draft_images(tree, names)
    if kind == "image" and labels and len(roles) == 2 and not _has_boxes(tree, labels):
        return draft_images(tree, next(iter(roles.values())), labels)
    if len(roles) == 1:
        roles = dict.fromkeys(roles, names)

    draft = new_draft("Files that make a sample together", "files")
    fields: dict[str, list[str]] = {}
    for role, own in roles.items():
        decoder = _decoder_of(draft, tree, role, own[0], is_lead=not fields)
        field = _field_name(role, decoder, roles, fields)
        fields[field] = own
        add_decoder(draft, field, decoder, {"strip": True} if decoder == "text" else None)
    write_partners(draft, tree, fields)
    _take_transforms(draft)
    if labels and _has_boxes(tree, labels):
        draft.doubt(
            "source",
            f"{inline(labels[0])} holds YOLO's boxes, which stay text here. For boxes, write a "
            "data.yaml beside the folders, such as {train: images/train, val: images/val, names: "
            "[cat, dog]}, and run pipelines init again.",
        )
    elif len({role.folder for role in roles if role.kind == "image"}) > 1:
        draft.doubt(
            "source.fields",
            "Images of the same name are taken as parts of one sample. If their folders are "
            "classes, write source: {type: images, path: FOLDER, labels: folders}, and remove "
            "decode.",
        )
    elif len(fields) > 1:
        draft.explain("source.fields", "Files of the same name make one sample.")
    return draft


def _is_labels(role: Role) -> bool:
    return role.kind == "text" and role.word == "labels"


def _has_boxes(tree: FileTree, labels: list[str]) -> bool:
    lines = (line for name in labels[:5] for line in text_head_of(tree, name).lines[:1])
    return any(map(_BOX_LINE.fullmatch, lines))


def _field_name(
    role: Role, decoder: str, roles: dict[Role, list[str]], taken: dict[str, list[str]]
) -> str:
    kinds = [kind_of(names[0]) for names in roles.values()]
    name = "caption" if decoder == "text" and "image" in kinds else decoder
    is_one_of_several = kinds.count(decoder) > 1 and not re.match("im|rgb|photo", role.word)
    if (is_one_of_several or decoder == "array" or name in taken) and role.word:
        name = role.word
    return name if name not in taken else f"{name}_{len(taken) + 1}"


def _decoder_of(draft: Draft, tree: FileTree, role: Role, name: str, is_lead: bool) -> str:
    kind = kind_of(name)
    if kind != "image" or is_lead:
        return _DECODERS.get(kind, kind)
    if role.word.startswith("depth"):
        return "array"
    if role.word and not MASK_WORDS.search(role.word):
        return "image"
    values = _stored_values(tree, name)
    if values is None:
        draft.doubt(
            "decode",
            f"{inline(name)} has colours, and is read as an image. If they stand for classes, "
            "write type: mask with colors: [[0, 0, 0], [128, 0, 0], ...] in their order.",
        )
        return "image"
    advice = (
        "For black and white, add remap: {fields: mask, values: {255: 1}} as the first transform."
    )
    draft.doubt(
        "decode",
        f"{inline(name)} is taken as a mask whose values are classes: {inline(values[:12])}. 255 "
        f"has no loss. {advice if values == [0, 255] else 'If it is an image, write type: image.'}",
    )
    return "mask"


def _stored_values(tree: FileTree, name: str) -> list[int] | None:
    """None unless the image has one channel."""
    try:
        with tree.store.open(tree.path(name)) as file, Image.open(file) as image:
            if len(image.getbands()) > 1:
                return None
            is_small = image.width * image.height <= _MOST_PIXELS_READ
            return np.unique(np.asarray(image)).astype(int).tolist() if is_small else []
    except (OSError, ValueError, Image.DecompressionBombError):
        return []


def _take_transforms(draft: Draft) -> None:
    """Those of the preset for such data, if there is one."""
    kinds = sorted(entry.get("type", field) for field, entry in draft.config["decode"].items())
    presets = {
        ("image", "image"): "image_pairs",
        ("image", "mask"): "segmentation",
        ("image", "text"): "captions",
        ("video",): "video_folders",
    }
    if name := presets.get(tuple(kinds)):
        preset = from_preset(name)
        draft.title = preset.title
        draft.config |= {section: preset.config[section] for section in ("transforms", "loader")}
    else:
        add_transforms(draft)
