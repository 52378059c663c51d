"""The `coco` source."""

import hashlib
import math
import os
from typing import Any, Literal

import numpy as np

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, Column, Columns, Indices
from pipelines.core.urls import below
from pipelines.decoders.images import MAX_PIXELS, SIDEWAYS, Color
from pipelines.sources.detection import coco_layout
from pipelines.sources.detection.box_table import BoxTable, clipped
from pipelines.sources.detection.coco_classes import shared_numbers
from pipelines.sources.detection.coco_file import read_coco
from pipelines.sources.detection.given_classes import numbered_as_given
from pipelines.sources.detection.pictures_with_boxes import PictureOptions, PicturesWithBoxes
from pipelines.sources.detection.stored_arrays import Annotations
from pipelines.sources.detection.turning import orientation_of, upright
from pipelines.sources.respelling import located
from pipelines.storage import store_for
from pipelines.storage.pairing import tell_of_unpaired
from pipelines.storage.store import Store
from pipelines.storage.visiting import for_each_file


@register.source("coco")
class Coco(PicturesWithBoxes):
    """Images with the boxes and labels of a COCO annotation file.

    ```yaml
    source: {type: coco, path: photos, annotations: "${split}.json"}
    ```

    The fields are `image`, `boxes` (N x 4 float32, xyxy in pixels), `labels` and `image_id`. The
    samples are the file's `images` in their order, including those without annotations. The file is
    parsed once, into the cache.

    Category ids may have gaps, so `labels` numbers the classes from 0 in the order of their ids.
    The annotation files of the other splits count too, so a class has the same number in all.
    `loader.source.category_ids[label]` gives the id back, for scoring with pycocotools.

    Args:
        root: The folder at which `path` and `annotations` start. Given alone, it finds
            `annotations/instances_val2017.json` with `val2017/`, or Roboflow's
            `valid/_annotations.coco.json`.
        path: The folder at which each `file_name` starts. `val` in it also finds `valid` or
            `validation`.
        annotations: The JSON file. Other spellings of the split are found here too.
        classes: The names, in the order of their numbers. Start with `background` for torchvision's
            detectors, which keep 0 for it. Giving them saves reading the other splits.
        crowd: Boxes marked `iscrowd` are left out, with a warning unless this is `leave_out`.
            `keep` keeps them and adds the field `iscrowd`.
        clip: Boxes are cut to their image, and empty ones left out, with a warning unless this is
            `true`. `false` gives them as stated.
        extras: More fields, as the file states them: each box's `area`, and `original_size`, the
            image's height and width (-1 if unknown).
        id_field: The field for each image's id. `null` leaves it out, as a mix with `yolo` needs.
        unpaired: `leave_out` skips images whose file is missing, and annotations whose image is not
            listed.
        other_size: For an image of another size than stated. `scale` scales its boxes, and `ignore`
            leaves them.
        drawn_on: Whether the boxes were drawn after or before the image's EXIF rotation. By default
            the stated size decides. Where it cannot, they count as `upright`, with a warning.
        color: The channels of each image.
        reduced_decoding: As for the `image` decoder.
        max_pixels: As for the `image` decoder.
    """

    def __init__(
        self,
        context: Context,
        path: str | None = None,
        annotations: str | None = None,
        root: str | None = None,
        classes: list[str] | None = None,
        crowd: Literal["leave_out", "keep"] | None = None,
        clip: bool | None = None,
        extras: list[Literal["area", "original_size"]] | None = None,
        id_field: str | None = "image_id",
        unpaired: Literal["error", "leave_out"] = "error",
        other_size: Literal["error", "scale", "ignore"] = "error",
        drawn_on: Literal["upright", "stored"] | None = None,
        color: Color = "rgb",
        reduced_decoding: bool = True,
        max_pixels: Positive = MAX_PIXELS,
    ) -> None:
        self._other_size, self._drawn_on, self._extras = other_size, drawn_on, extras or []
        self._id_field, self._has_told_of_turns = id_field, False
        self._file, paths, found = _files(context, root, path, annotations)
        arrays, owners = found.arrays, found.arrays["owners"]
        kept = _paired(context, self._file, paths, found, unpaired == "leave_out")
        renumbered = np.full(len(paths), -1)
        renumbered[kept] = np.arange(len(kept))
        self._ids, self._sizes = arrays["image_ids"][kept], arrays["sizes"][kept]

        labels = self._labels(context, found, classes)
        is_wanted = (renumbered[owners] >= 0) & ~_crowds(context, self._file, found, crowd)
        corners, is_wanted = clipped(
            context, arrays["corners"], arrays["sizes"][owners], is_wanted, clip,
            lambda box: paths[owners[box]],
        )  # fmt: skip
        per_box = {"labels": labels}
        if crowd == "keep":
            per_box["iscrowd"] = arrays["is_crowd"].astype(np.int64)
        if "area" in self._extras:
            per_box["area"] = arrays["areas"]
        table = BoxTable.of(
            np.where(is_wanted, renumbered[owners], -1), len(kept), corners, per_box
        )
        faults = {
            renumbered.item(at): fault for at, fault in found.facts["faults"] if renumbered[at] >= 0
        }
        options = PictureOptions(color, reduced_decoding, max_pixels)
        super().__init__(context, [paths[at] for at in kept.tolist()], table, faults, options)
        self.facts["boxes left out"] = len(owners) + found.facts["strays"] - len(table.corners)

    def _labels(self, context: Context, found: Annotations, classes: list[str] | None) -> Indices:
        categories, of_boxes = found.facts["categories"], found.arrays["categories"]
        if classes is None:
            self.classes, numbers = shared_numbers(context, self._file, categories)
            labels: Indices = np.array(numbers, np.int64)[of_boxes]
        else:
            self.classes, names = classes, [name for _, name in categories]
            labels = numbered_as_given(classes, self._file, names, of_boxes)
            numbers = [classes.index(name) if name in classes else -1 for name in names]
        ids = {number: id for number, (id, _) in zip(numbers, categories, strict=True)}
        self.category_ids = [ids.get(number) for number in range(len(self.classes))]
        """What this split's file calls each class, or None."""
        return labels

    def read_deferred(self, indices: Indices) -> Columns:
        columns, ids = super().read_deferred(indices), self._ids[indices]
        if self._id_field:
            columns[self._id_field] = ids if ids.dtype.kind == "i" else ids.tolist()
        if "original_size" in self._extras:
            sizes = self._sizes[indices, ::-1]
            columns["original_size"] = np.where(np.isinf(sizes), -1, sizes).astype(np.int64)
        return columns

    def column(self, field: str) -> Column | None:
        return self._ids.copy() if field == self._id_field and self._ids.dtype.kind == "i" else None

    def signature(self) -> Any:
        stated = hashlib.sha256(self._ids.tobytes() + self._sizes.tobytes()).hexdigest()
        return *super().signature(), stated

    def _in_pixels(self, number: int, corners: Array, size: tuple[int, int], data: bytes) -> Array:
        path, (stated_width, stated_height) = self._paths[number], self._sizes[number].tolist()
        stated = (
            None if math.inf in (stated_width, stated_height) else (stated_height, stated_width)
        )
        orientation = self._turn_of_boxes(path, data, size, stated)
        height, width = size[::-1] if orientation in SIDEWAYS else size
        if stated and stated != (height, width) and self._other_size == "error":
            raise DataError(
                f"{path} is {width} wide and {height} high, but {self._file} says {stated_width:g} "
                f"and {stated_height:g}.\nPass source.other_size=scale if the images were "
                "resized later, or source.other_size=ignore with source.clip=false if only the "
                "stated size is wrong."
            )
        if stated and self._other_size == "scale":
            corners = corners * ((width / stated_width, height / stated_height) * 2)
        return corners if orientation == 1 else upright(corners, orientation, size)

    def _turn_of_boxes(
        self, path: str, data: bytes, size: tuple[int, int], stated: tuple[float, float] | None
    ) -> int:
        """The picture's EXIF orientation if its boxes were drawn without that, or else 1."""
        orientation = 1 if self._drawn_on == "upright" else orientation_of(path, data)
        if orientation == 1 or self._drawn_on == "stored":
            return orientation
        if orientation in SIDEWAYS and stated and size[0] != size[1]:
            return orientation if (stated[0] > stated[1]) != (size[0] > size[1]) else 1
        if not self._has_told_of_turns:
            self._has_told_of_turns = True
            notice(
                f"{path} is turned by its EXIF data, and its size does not show whether its boxes "
                "were drawn before or after. They are taken to lie on the upright image.\nPass "
                "source.drawn_on=upright if that is right, or else source.drawn_on=stored.",
                any_rank=True,
            )
        return 1


def _files(
    context: Context, root: str | None, path: str | None, annotations: str | None
) -> tuple[str, list[str], Annotations]:
    """The annotation file, the pictures that it names, and what it holds."""
    store, split = store_for(context), context.split
    root = root and store.absolute(os.path.expanduser(root))
    folder = path and located(store, root, path, split)
    if annotations:
        file = coco_layout.given_annotations(store, root, annotations, split)
    elif root or folder:
        if not root:
            root, folder = folder, None
        file = coco_layout.found_annotations(store, str(root), split)
    else:
        raise ConfigError(
            "The coco source needs source.root, the data set's folder.\nOr give source.path and "
            "source.annotations."
        )
    found = read_coco(context, file)
    if not len(found.arrays["sizes"]):
        raise DataError(f'{file} lists no "images".\nGive source.annotations a file that does.')
    names = found.arrays["names"].tobytes().decode(errors="surrogatepass").split("\0")
    folder = coco_layout.folder_of_pictures(store, folder, root, file, names)
    return file, [below(folder, name) for name in names], found


def _paired(
    context: Context, file: str, paths: list[str], found: Annotations, leaves_out: bool
) -> Indices:
    """The numbers of the pictures to keep. Without `leaves_out`, a missing one is a bad sample."""
    strays, store = found.facts["strays"], store_for(context)
    if not leaves_out and strays:
        raise DataError(
            f'{file} has {counted(strays, "annotation")} whose image_id is not among its "images", '
            f"such as {found.facts['first stray'][0]}.\nAdd those images, or pass "
            "source.unpaired=leave_out."
        )
    if not leaves_out:
        return np.arange(len(paths))
    kept = np.flatnonzero(_are_there(store, paths, context.progress))
    tell_of_unpaired(len(paths) - len(kept))
    return kept


def _are_there(store: Store, paths: list[str], progress: bool) -> list[bool]:
    def is_there(number: int) -> bool:
        return store.kind(paths[number]) == "file"

    store.look_up(paths)
    return list(for_each_file(is_there, len(paths), "Checking images", progress))


def _crowds(context: Context, file: str, found: Annotations, crowd: str | None) -> Array:
    """Which boxes to leave out for holding a crowd of objects."""
    is_crowd = found.arrays["is_crowd"]
    if crowd is None and is_crowd.any():
        context.doubt(
            f"{file} marks {counted(int(is_crowd.sum()), 'box', 'boxes')} as a crowd, and those "
            "are left out.\nPass source.crowd=leave_out if that is right, or source.crowd=keep to "
            "get them with a field iscrowd."
        )
    return is_crowd & (crowd != "keep")
