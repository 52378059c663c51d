"""The `images` source."""

import os
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.context import Context
from pipelines.core.deferred import realised
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import BuiltIn, Column, Columns, Indices
from pipelines.core.work import Work
from pipelines.decoders.images import (
    MAX_PIXELS,
    SUFFIXES,
    Color,
    largest_file,
    open_mask,
    open_picture,
)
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
from pipelines.sources.small_files import fingerprint_of_some, size_facts
from pipelines.storage import store_for
from pipelines.storage.file_set import FileSet
from pipelines.storage.listing import fixed_folder, list_files, own_subfolders
from pipelines.storage.store import Store
from pipelines.storage.versions import Paths


@register.source("images")
class Images(BuiltIn):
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
        self._store = store = store_for(context)
        named = store.absolute(path) if path and isinstance(path, str) else ""
        whole_folder = store.kind(named) == "folder"
        if whole_folder:
            layout = recognise(store, choose_split(store, named, context.split), labels, masks)
            path = layout.pictures
        listing = list_files(store, path, SUFFIXES, option="source.path", progress=context.progress)
        paths = listing.paths
        if not whole_folder:
            folder = fixed_folder(store, path)
            companions = (
                find_beside(store, folder, labels, "labels"),
                find_beside(store, folder, masks, "masks"),
            )
            layout = FolderLayout(folder, folder, *companions)
        elif layout.masks:  # the masks may lie among the pictures
            paths = [picture for picture in paths if not picture.startswith(layout.masks + os.sep)]
        self._paths = Paths(paths)
        self._fingerprint = fingerprint_of_some(store, paths)
        self.file_sizes = np.broadcast_to(np.int64(1), len(paths))
        self.facts = {
            "files": len(paths),
            **size_facts(store, paths),
            "files passed over": listing.passed_over,
        }

        self._masks = _masks_of(store, paths, layout) if layout.masks else None
        self._classes: Classes | None = None
        self.classes = classes
        if found := _labels_of(paths, layout, label_column, whole_folder, context):
            if classes is None:
                for sibling in sibling_splits(store, layout.folder, context.split):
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
        return realised(self.read_deferred(indices))

    def read_deferred(self, indices: Indices) -> Columns:
        numbers = np.asarray(indices).tolist()
        images = [
            open_picture(path, data, self._color, self._reduce, self._max_pixels)
            for path, data in self._contents(self._paths, numbers)
        ]
        columns: Columns = {"image": images}
        if self._classes:
            columns["label"] = self._classes.read(indices)
        if self._masks:
            masks = zip(self._contents(self._masks, numbers), numbers, images, strict=True)
            columns["mask"] = [self._mask(*file, number, image) for file, number, image in masks]
        return columns

    def _contents(self, paths: Paths, numbers: list[int]) -> Iterator[tuple[str, bytes]]:
        wanted = [paths[number] for number in numbers]
        files = self._store.read_files(wanted, largest_file(self._max_pixels))
        return zip(wanted, files, strict=True)

    def _mask(self, path: str, data: bytes, number: int, image: DeferredImage) -> DeferredImage:
        mask = open_mask(path, data, self._max_pixels)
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
        files = FileSet(self._store, paths, label="pictures", progress=self._progress)
        return files.signature, self._classes and self._classes.signature()

    def locate(self, index: int) -> str:
        return self._paths[index]

    def fingerprint(self) -> Any:
        return self._fingerprint


def _masks_of(store: Store, paths: list[str], layout: FolderLayout) -> Paths:
    assert layout.masks is not None
    matcher = Matcher(paths, layout.pictures)
    masks = list_files(store, layout.masks, SUFFIXES, option="source.masks", progress=False).paths
    partners = matcher.partners(masks, layout.masks)
    read_labels.require_all(matcher, set(partners), f"mask in {layout.masks}")
    return Paths([partners[number] for number in range(len(paths))])


def _labels_of(
    paths: list[str], layout: FolderLayout, column: str | None, whole_folder: bool, context: Context
) -> Labels | None:
    store = store_for(context)
    if layout.labels is None:
        folders = [
            os.path.join(layout.pictures, name) for name in own_subfolders(store, layout.pictures)
        ]
        classes = [os.path.basename(folder) for folder in folders if folder != layout.masks]
        return read_labels.from_folders(paths, layout.pictures, classes)
    matcher = Matcher(paths, layout.pictures)
    if store.kind(layout.labels) == "folder":
        return read_labels.from_files(matcher, layout.labels, context)
    complete = whole_folder and os.path.dirname(layout.labels) == layout.folder
    return read_labels.from_table(matcher, layout, column, complete, context)


def _labels_in(folder: str, labels: str | None, column: str | None, context: Context) -> list[str]:
    """The labels of a sibling split."""
    store = store_for(context)
    own = labels if labels and store.kind(os.path.join(folder, labels)) else None
    layout = recognise(store, folder, None if own is None or os.path.isabs(own) else own, None)
    if layout.labels is None:
        return [] if labels else own_subfolders(store, layout.pictures)
    with suppress(ConfigError):  # a split whose pictures are not there yet
        paths = list_files(
            store, layout.pictures, SUFFIXES, option="source.path", progress=False
        ).paths
        found = _labels_of(paths, layout, column, False, context)
        return [*found.texts, *found.others] if found else []
    return []
