"""Notices folders that are taken as classes, and may be something else."""

import os
import re
from collections import defaultdict

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed
from pipelines.sources.images.folders import Folders
from pipelines.sources.split_names import split_in

_IF_CLASSES = "If they are classes, pass source.labels=folders; for no labels, source.labels=none."
_JUDGED_PATHS = 2000

# A title, its preset, a folder that gives it away, and the way from there to the preset's root.
_KNOWN_LAYOUTS = (
    ("Pascal VOC", "voc", "JPEGImages", ""),
    ("Pascal VOC", "voc", "VOC20(07|12)", "{}"),
    ("Pascal VOC", "voc", "VOCdevkit", "{}/VOC2012"),
    ("Cityscapes", "cityscapes", "leftImg8bit|gtFine|gtCoarse", ""),
    ("ADE20K", "ade20k", "ADEChallengeData2016", "{}"),
)
_CAMERAS = re.compile(r"image_[23]|image_0[0-3]")
_KITTI_PARTS = re.compile(r"(calib|disp_|label_2|semantic|velodyne).*")
_PARTS = re.compile(r"images?|imgs?|masks|annotations?|annots?|labels|gt|ground_?truths?")
_PARTNERS = re.compile(
    r"[ab]|(in|out)puts?|targets?|sources?|mask|seg|depths?|rgb|[hl][rq]|blur(red|ry)?|sharp"
    r"|noisy|clean|low|high|haz[ey]|clear|left|right|before|after|edges?|sketch(es)?|photos?"
)


def refuse_other_layouts(folders: Folders, folder: str) -> None:
    """The roots of data sets whose folders are their parts. No picture is listed for this."""
    names = folders.subfolders(folder)
    lower = {name.lower(): name for name in names}

    def refusal(what: str, fix: str) -> ConfigError:
        return ConfigError(
            f"{folder} is laid out like {what}, and its folders {listed(names, 4)} would become "
            f"classes.\n{fix} {_IF_CLASSES}"
        )

    for title, preset, pattern, inner in _KNOWN_LAYOUTS:
        found = [name for name in names if re.fullmatch(pattern, name, re.IGNORECASE)]
        # Among the names of other data sets, VOC2012 is one class of several.
        if found and (not inner or len(found) == len(names)):
            root = os.path.join(folder, inner.format(found[-1])) if inner else folder
            raise refusal(title, _preset(preset, root))
    if "annotations" in lower and any(re.fullmatch(r"(train|val)201[47]", name) for name in lower):
        raise refusal("COCO", _preset("coco", folder))
    if "images" in lower and "annotations" in lower:
        inside = os.path.join(folder, lower["annotations"])
        if "training" in folders.subfolders(inside):
            raise refusal("ADE20K", _preset("ade20k", folder))
        if any(name.endswith(".json") for name in folders.documents(inside)):
            raise refusal("COCO", "Write source: {type: coco, path: PICTURES, annotations: JSON}.")
    cameras, others = (list(filter(each.fullmatch, names)) for each in (_CAMERAS, _KITTI_PARTS))
    if cameras and others:
        raise refusal("KITTI", _pair_them(folder, cameras[0], others[-1]))


def tell_of_doubts(paths: list[str], folder: str, names: list[str], context: Context) -> bool:
    """`names` are the class folders. The answer says whether there was a doubt."""
    start = len(os.path.join(folder, ""))
    sample = [path[start:].split(os.sep) for path in paths[:: len(paths) // _JUDGED_PATHS + 1]]
    doubt = (
        _of_splits(folder, names)
        or _of_parts(paths, folder, names, sample)
        or _of_nesting(folder, sample)
    )
    if doubt:
        context.doubt(doubt)
    return bool(doubt)


def _of_splits(folder: str, names: list[str]) -> str | None:
    found = [each for name in names if (each := split_in(name))]
    if len({each.split for each in found}) < 2 or 2 * len(found) <= len(names):
        return None
    first, *_, last = ["*", *sorted({each.pattern for each in found})][-2:]
    pair = (pattern.replace("*", "${split}") for pattern in (first, last))
    fix = f"Put ${{split}} into source.path to read one. {_pair_them(folder, *pair)}"
    if first == "*":
        fix = "Pass source.by_split=true to read only this split's."
    return (
        f"The folders {listed(names)} of {folder} are read together, as classes, though they are "
        f"named after splits.\n{fix} {_IF_CLASSES}"
    )


def _of_parts(
    paths: list[str], folder: str, names: list[str], sample: list[list[str]]
) -> str | None:
    parts = [name for name in names if _PARTS.fullmatch(name.lower())]
    partners = [name for name in names if name in parts or _PARTNERS.fullmatch(name.lower())]
    if len(names) > 2 * len(partners):
        return None
    if not parts and not (len(names) == len(partners) > 1 and _share_names(paths, sample)):
        return None
    fix = f"Set source.path to that of the images, {os.path.join(folder, sample[0][0])}."
    if len(filled := sorted({each[0] for each in sample})) > 1:
        filled.sort(key=lambda name: not name.lower().startswith(("im", "rgb", "in")))
        fix = f"{_pair_them(folder, *filled[:2])} See also dataset=image_pairs."
    return (
        f"The folders {listed(names)} of {folder} are read as classes, though they look like the "
        f"parts of each sample.\n{fix} {_IF_CLASSES}"
    )


def _share_names(paths: list[str], sample: list[list[str]]) -> bool:
    """Whether every folder has a file with the name of the first picture."""
    count = len({parts[0] for parts in sample})
    stem = os.sep + os.path.splitext(sample[0][-1])[0] + "."
    return (
        count > 1
        and len(paths) % count == 0
        and all(stem in path for path in paths[:: len(paths) // count])
    )


def _of_nesting(folder: str, sample: list[list[str]]) -> str | None:
    inner = defaultdict(set)
    for parts in sample:
        if len(parts) > 2:
            inner[parts[0]].add(parts[1])
    branching = [name for name, each in inner.items() if len(each) > 1]
    if 2 * len(branching) < len({parts[0] for parts in sample}):
        return None
    name = branching[0]
    return (
        f"The class {name} of {folder} holds further folders, such as "
        f"{listed(sorted(inner[name]), 3)}, which are read as that one class.\nPass "
        "source.class_level=2 if those are the classes, or else source.class_level=1."
    )


def tell_of_empty_classes(folder: str, empty: list[str], context: Context) -> None:
    if empty:
        context.doubt(
            f"{folder} has class folders without images, which get numbers all the same: "
            f"{listed(empty)}.\nList the classes in source.classes, or pass source.labels=folders."
        )


def _preset(name: str, root: str) -> str:
    return f"In place of the images source and its path, pass dataset={name} source.root={root}."


def _pair_them(folder: str, first: str, second: str) -> str:
    return (
        f"To pair their files, write source: {{type: files, root: '{folder}', fields: "
        f"{{image: '{first}', target: '{second}'}}}} and decode: {{image: {{}}, target: "
        "{type: image}}, or with the type mask or text."
    )
