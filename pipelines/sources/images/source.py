"""The `images` source."""

from collections.abc import Iterator
from typing import Any, Literal

import numpy as np

from pipelines.components.options import Amount, Positive
from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.deferred import realised
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import DataError
from pipelines.core.protocols import BuiltIn, Column, Columns, Indices
from pipelines.core.work import Work
from pipelines.decoders.conversion import (
    Alpha,
    Conversion,
    Exif,
    FrameChoice,
    OncePerKind,
)
from pipelines.decoders.images import MAX_PIXELS, Color, largest_file, open_mask, open_picture
from pipelines.sources.images.labelling import Labelling
from pipelines.sources.images.masks import find_masks
from pipelines.sources.images.options import (
    LabelCase,
    LabelOptions,
    LabelType,
    PicturesBySplit,
    Unpaired,
)
from pipelines.sources.images.pictures import Pictures
from pipelines.sources.images.table_fields import TableFields
from pipelines.sources.small_files import fingerprint_of_some, size_facts
from pipelines.storage import store_for
from pipelines.storage.file_set import FileSet
from pipelines.storage.versions import Paths


@register.source("images")
class Images(BuiltIn):
    """Images with labels from class folders, a table or label files, and optionally masks.

    ```yaml
    source: {type: images, path: pets}   # train/cat/*.jpg, train/dog/*.jpg, val/...
    ```

    The fields are `image` (H x W x C uint8), `label` (int64, an index into `loader.classes`) and
    `mask` (H x W int64). Where it has to guess, it warns and names the option that settles it. The
    layouts that it recognises, and how it numbers classes, are in docs/reference/image-folders.md.

    Args:
        path: A folder, a glob or a list of them. A folder that holds `train/`, `val/` and so on
            stands for the one that `split` names.
        labels: A table or a folder of label files, relative to the split's folder, the working
            folder or `path`. `folders` takes the class folders, and `none` gives no labels. By
            default they are found.
        masks: A folder with a mask for each image. By default it is found.
        classes: The class names, in the order of their numbers. By default they are found.
        by_split: How to tell splits apart that share a folder: `true` by their paths, `{table:
            parts.csv}` by a table, or `false` to take all.
        label_column: The table's column of labels, by default found by its name. A list gives
            several labels.
        label_type: `int` gives int64 and `float` float32. By default labels are classes, with a
            warning if they do not look it.
        columns: Columns of the table that become fields too, as `subset.group` and `subset.where`
            need. Those of a CSV are text.
        missing_label: What an empty cell stands for.
        label_separator: What separates several classes in one label. By default it is detected, and
            `""` never splits.
        label_case: `lower` makes `Cat` and `cat` one class. By default they stay two, with a
            warning.
        class_level: The depth of the class folders, by default 1. With `[1, 2]`, `a/b` is a class.
        unpaired: For an image without its label or mask. The error shows the nearest name.
            `leave_out` keeps the others.
        suffixes: The files to take from a folder, by default those of images.
        encoding: That of tables and label files, by default UTF-8.
        color: The channels of each image.
        alpha: As for the `image` decoder.
        frames: As for the `image` decoder.
        white_level: As for the `image` decoder.
        exif: As for the `image` decoder.
        reduced_decoding: As for the `image` decoder.
        max_pixels: As for the `image` decoder.
    """

    work = Work.NATIVE

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        classes: list[str] | None = None,
        labels: str | None = None,
        masks: str | None = None,
        color: Color = "rgb",
        label_column: str | list[str] | None = None,
        label_separator: str | None = None,
        reduced_decoding: bool = True,
        max_pixels: Positive = MAX_PIXELS,
        label_type: LabelType | None = None,
        label_case: LabelCase | None = None,
        missing_label: str | float | None = None,
        class_level: Positive | list[Positive] | None = None,
        columns: list[str] | Literal["all"] | None = None,
        encoding: str | None = None,
        unpaired: Unpaired = "error",
        by_split: PicturesBySplit | None = None,
        suffixes: list[str] | None = None,
        frames: FrameChoice | None = None,
        alpha: Alpha | None = None,
        white_level: Amount | None = None,
        exif: Exif | None = None,
    ) -> None:
        self._color, self._reduce, self._max_pixels = color, reduced_decoding, max_pixels
        self._store, self._progress = store_for(context), context.progress
        options = LabelOptions(
            labels=labels,
            classes=classes,
            type=label_type,
            column=label_column,
            separator=label_separator,
            case=label_case,
            missing=missing_label,
            class_level=class_level,
            columns=columns,
            encoding=encoding,
        )
        pictures = Pictures(path, masks, suffixes, by_split, options, context)
        leave_out = unpaired == "leave_out"
        found_masks = find_masks(pictures, masks is not None, leave_out, context)
        labelling = Labelling(pictures, options, leave_out, context)
        kept = _with_partners(pictures, found_masks, labelling) if leave_out else None
        numbers = range(len(pictures.paths)) if kept is None else kept
        paths = pictures.paths if kept is None else [pictures.paths[number] for number in kept]

        tell = OncePerKind(context.doubt)
        self._conversion = Conversion(frames, alpha, white_level, tell, exif, bool(found_masks))
        self._paths = Paths(paths)
        self._masks = Paths([found_masks[number] for number in numbers]) if found_masks else None
        self._labels = labelling.values(kept, paths)
        self.classes = self._labels.names if self._labels else classes
        taken = {"image": True, "label": self._labels, "mask": self._masks}
        self._fields = None
        if columns and (labelling.table or columns != "all"):
            names = {name for name, present in taken.items() if present}
            self._fields = TableFields(labelling.table, options, numbers, names, context)
        self.field_types = self._fields.types if self._fields else {}
        self._fingerprint = fingerprint_of_some(self._store, paths)
        self.file_sizes = np.broadcast_to(np.int64(1), len(paths))
        self.facts = {
            "files": len(paths),
            **size_facts(self._store, paths),
            "files passed over": pictures.passed_over,
        }
        if leave_out:
            self.facts["images left out"] = len(pictures.paths) - len(paths)

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, indices: Indices) -> Columns:
        return realised(self.read_deferred(indices))

    def read_deferred(self, indices: Indices) -> Columns:
        numbers = np.asarray(indices).tolist()
        images = [
            open_picture(path, data, self._color, self._reduce, self._max_pixels, self._conversion)
            for path, data in self._contents(self._paths, numbers)
        ]
        columns: Columns = {"image": images}
        if self._labels:
            columns["label"] = self._labels.read(indices)
        if self._masks:
            masks = zip(self._contents(self._masks, numbers), numbers, images, strict=True)
            columns["mask"] = [self._mask(*file, number, image) for file, number, image in masks]
        return columns | self._fields.read(indices) if self._fields else columns

    def read_ahead(self, indices: Indices) -> None:
        for paths in filter(None, (self._paths, self._masks)):
            self._store.prefetch_files(paths[number] for number in indices.tolist())

    def _contents(self, paths: Paths, numbers: list[int]) -> Iterator[tuple[str, bytes]]:
        wanted = [paths[number] for number in numbers]
        files = self._store.read_files(wanted, largest_file(self._max_pixels))
        return zip(wanted, files, strict=True)

    def _mask(self, path: str, data: bytes, number: int, image: DeferredImage) -> DeferredImage:
        mask = open_mask(path, data, self._max_pixels)
        if mask.size != image.size:
            raise DataError(
                f"{path} has the height and width {mask.size}, but {self._paths[number]} has "
                f"{image.size}.\nSave the mask at the size of its image."
            )
        return mask

    def column(self, field: str) -> Column | None:
        labelled = self._labels if field == "label" else None
        return labelled.read(np.arange(len(self))) if labelled else None

    def signature(self) -> Any:
        paths = [each[n] for each in (self._paths, self._masks or ()) for n in range(len(each))]
        files = FileSet(self._store, paths, label="images", progress=self._progress)
        signature = files.signature, self._labels and self._labels.signature()
        return (*signature, self._fields.signature()) if self._fields else signature

    def folders_of(self, indices: Indices) -> list[str | None]:
        return [self._fields.folder if self._fields else None] * len(indices)

    def release_files(self) -> None:
        if self._fields:
            self._fields.release_files()

    def locate(self, index: int) -> str:
        return self._paths[index]

    def fingerprint(self) -> Any:
        return self._fingerprint


def _with_partners(pictures: Pictures, masks: dict[int, str], labelling: Labelling) -> list[int]:
    unlabelled = set(labelling.labels.unlabelled if labelling.labels else ())
    numbers = sorted(masks) if masks else range(len(pictures.paths))
    if kept := [number for number in numbers if number not in unlabelled]:
        return kept
    raise DataError(
        f"No image in {pictures.layout.pictures} has both a mask and a label.\n"
        "Check source.masks and source.labels."
    )
