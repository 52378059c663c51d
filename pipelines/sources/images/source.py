"""The `images` source."""

import os
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import Column, Columns, Context, Indices, Work
from pipelines.decoders.images import MAX_PIXELS, SUFFIXES, Color, open_mask, open_picture
from pipelines.sources.images import labels as read_labels
from pipelines.sources.images.classes import Classes
from pipelines.sources.images.labels import Labels
from pipelines.sources.images.layout import (
    FolderLayout,
    choose_split,
    find_beside,
    recognise,
    sibling_splits,
)
from pipelines.sources.images.matching import Matcher
from pipelines.storage.file_set import Files, Paths
from pipelines.storage.listing import absolute, fixed_folder, list_files, own_subfolders

_FINGERPRINTED_PICTURES = 64
_WEIGHED_PICTURES = 256


@register.source("images")
class Images:
    """Pictures, labelled by class folders, a table or label files, and with or without masks."""

    work = Work.NATIVE

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        classes: list[str] | None = None,
        labels: str | None = None,
        masks: str | None = None,
        color: Color = "rgb",
        label_column: str | None = None,
        label_separator: str | None = None,
        reduced_decoding: bool = True,
        max_pixels: Positive = MAX_PIXELS,
    ) -> None:
        if classes is not None and len(set(classes)) < len(classes):
            raise ConfigError("source.classes repeats a name.\nList each class once.")
        self._color, self._reduce, self._progress = color, reduced_decoding, context.progress
        self._max_pixels = max_pixels
        whole_folder = isinstance(path, str) and bool(path) and os.path.isdir(absolute(path))
        if isinstance(path, str) and whole_folder:
            layout = recognise(choose_split(absolute(path), context.split), labels, masks)
            path = layout.pictures
        listing = list_files(path, SUFFIXES, option="source.path", progress=context.progress)
        paths = listing.paths
        if not whole_folder:
            folder = fixed_folder(path)
            companions = find_beside(folder, labels, "labels"), find_beside(folder, masks, "masks")
            layout = FolderLayout(folder, folder, *companions)
        elif layout.masks:  # the masks may lie among the pictures
            paths = [picture for picture in paths if not picture.startswith(layout.masks + os.sep)]
        self._paths = Paths(paths)
        self.file_sizes = np.broadcast_to(np.int64(1), len(paths))
        self.facts = {
            "files": len(paths),
            **_bytes_of(paths),
            "files passed over": listing.passed_over,
        }

        self._masks = _masks_of(paths, layout) if layout.masks else None
        self._classes: Classes | None = None
        self.classes = classes
        if found := _labels_of(paths, layout, label_column, whole_folder, context):
            if classes is None:
                for sibling in sibling_splits(layout.folder, context.split):
                    found.others += _labels_in(sibling, labels, label_column, context)
            self._classes = Classes(
                found.texts,
                found.others,
                paths,
                given=classes,
                separator=label_separator,
                from_folders=found.from_folders,
            )
            self.classes = self._classes.names

    def __len__(self) -> int:
        return len(self._paths)

    def read(self, indices: Indices) -> Columns:
        columns = self.read_deferred(indices)
        for name in columns.keys() & {"image", "mask"}:
            columns[name] = [image.pixels() for image in columns[name]]
        return columns

    def read_deferred(self, indices: Indices) -> Columns:
        numbers = np.asarray(indices).tolist()
        images = [
            open_picture(self._paths[n], self._color, self._reduce, self._max_pixels)
            for n in numbers
        ]
        columns: Columns = {"image": images}
        if self._classes:
            columns["label"] = self._classes.read(indices)
        if masks := self._masks:
            pairs = zip(numbers, images, strict=True)
            columns["mask"] = [self._mask(masks[n], n, image) for n, image in pairs]
        return columns

    def _mask(self, path: str, number: int, image: DeferredImage) -> DeferredImage:
        mask = open_mask(path, self._max_pixels)
        if mask.size != image.size:
            raise DataError(
                f"{path} has the height and width {mask.size}, but {self._paths[number]} has "
                f"{image.size}.\nSave the mask at the size of its picture."
            )
        return mask

    def column(self, field: str) -> Column | None:
        labelled = self._classes if field == "label" else None
        return labelled.read(np.arange(len(self))) if labelled else None

    def signature(self) -> Any:
        paths = [each[n] for each in (self._paths, self._masks or ()) for n in range(len(each))]
        files = Files(paths, "pictures", self._progress)
        return files.signature, self._classes and self._classes.signature()

    def locate(self, index: int) -> str:
        return self._paths[index]

    def fingerprint(self) -> Any:
        """Of some pictures only, since even the sizes of millions are slow to look up."""
        spread = range(0, len(self), -(-len(self) // _FINGERPRINTED_PICTURES))
        return Files([self._paths[number] for number in spread]).fingerprint()


def _bytes_of(paths: list[str]) -> dict[str, int]:
    """Looking up the sizes of millions would take longer than listing them."""
    spread = paths[:: -(-len(paths) // _WEIGHED_PICTURES)] if paths else []
    total = sum(os.path.getsize(path) for path in spread if os.path.exists(path))
    if len(spread) == len(paths):
        return {"bytes": total}
    return {"estimated bytes": total * len(paths) // len(spread)}


def _masks_of(paths: list[str], layout: FolderLayout) -> Paths:
    assert layout.masks is not None
    matcher = Matcher(paths, layout.pictures)
    masks = list_files(layout.masks, SUFFIXES, option="source.masks", progress=False).paths
    partners = matcher.partners(masks, layout.masks)
    read_labels.require_all(matcher, set(partners), f"mask in {layout.masks}")
    return Paths([partners[number] for number in range(len(paths))])


def _labels_of(
    paths: list[str], layout: FolderLayout, column: str | None, whole_folder: bool, context: Context
) -> Labels | None:
    if layout.labels is None:
        folders = [os.path.join(layout.pictures, name) for name in own_subfolders(layout.pictures)]
        classes = [os.path.basename(folder) for folder in folders if folder != layout.masks]
        return read_labels.from_folders(paths, layout.pictures, classes)
    matcher = Matcher(paths, layout.pictures)
    if os.path.isdir(layout.labels):
        return read_labels.from_files(matcher, layout.labels, context)
    complete = whole_folder and os.path.dirname(layout.labels) == layout.folder
    return read_labels.from_table(matcher, layout, column, complete, context)


def _labels_in(folder: str, labels: str | None, column: str | None, context: Context) -> list[str]:
    """The labels of a sibling split."""
    own = labels if labels and os.path.exists(os.path.join(folder, labels)) else None
    layout = recognise(folder, None if own is None or os.path.isabs(own) else own, None)
    if layout.labels is None:
        return [] if labels else own_subfolders(layout.pictures)
    with suppress(ConfigError):  # a split whose pictures are not there yet
        paths = list_files(layout.pictures, SUFFIXES, option="source.path", progress=False).paths
        found = _labels_of(paths, layout, column, False, context)
        return [*found.texts, *found.others] if found else []
    return []
