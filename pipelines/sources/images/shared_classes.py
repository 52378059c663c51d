"""Gathers the classes of the other splits, so that a class has one number in all."""

import os
from contextlib import suppress
from dataclasses import dataclass, replace

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed, quoted
from pipelines.decoders.images import SUFFIXES
from pipelines.sources.images.classes import are_class_numbers
from pipelines.sources.images.folders import Folders
from pipelines.sources.images.label_search import tables_of_other_splits
from pipelines.sources.images.label_tables import read_table
from pipelines.sources.images.labels import Labels, from_files, label_cells, label_columns
from pipelines.sources.images.layout import FolderLayout, recognise
from pipelines.sources.images.matching import Matcher
from pipelines.sources.images.options import LabelOptions
from pipelines.sources.images.split_folders import sibling_splits
from pipelines.storage.listing import list_files, natural_key


@dataclass
class OtherSplits:
    folders: Folders
    layout: FolderLayout
    options: LabelOptions
    context: Context

    def add_to(self, labels: Labels, matcher: Matcher | None) -> None:
        """`matcher` is that of the pictures, unless their labels are folders."""
        names: set[str] = set()
        for sibling in sibling_splits(self.folders, self.layout.folder, self.context.split):
            layout = recognise(self.folders, sibling, self._counterpart(labels, sibling), None)
            if layout.labels is None or self.options.labels == "folders":
                names.update(self.folders.class_folders(layout.pictures, self.options.levels))
            else:
                labels.others += self._labels_in(layout)
        if matcher is None:
            labels.others += names
            labels.folder_names += names
            return
        if self.folders.store.kind(labels.place) == "file":
            for path in tables_of_other_splits(self.folders, labels.place):
                with suppress(ConfigError, DataError):  # a test split may have no labels
                    table = read_table(path, matcher, self.options.encoding, self.context)
                    for column in labels.columns.keys() & table.columns:
                        labels.others += set(label_cells(table, column, self.options)) - {""}
        # Pictures that have both folders and a table are labelled by something else than those.
        if names and not self.folders.subfolders(self.layout.pictures):
            self._follow_folders(labels, sorted(names, key=natural_key))

    def _counterpart(self, labels: Labels, sibling: str) -> str | None:
        """What lies in a sibling where this split's labels lie in its own folder."""
        inside = os.path.join(self.layout.folder, "")
        if labels.from_folders or not labels.place.startswith(inside):
            return None
        path = os.path.join(sibling, labels.place.removeprefix(inside))
        return path if self.folders.store.kind(path) else None

    def _labels_in(self, layout: FolderLayout) -> list[str]:
        assert layout.labels is not None
        store, options = self.folders.store, self.options
        context = replace(self.context, progress=False)
        with suppress(ConfigError):  # a split whose pictures or labels are not there yet
            listing = list_files(store, layout.pictures, SUFFIXES, option="", progress=False)
            matcher = Matcher(listing.paths, layout.pictures)
            if store.kind(layout.labels) == "folder":
                return list(
                    filter(None, from_files(matcher, layout.labels, options, False, context).texts)
                )
            table = read_table(layout.labels, matcher, options.encoding, context)
            columns = label_columns(table, options, context)
            return [cell for name in columns for cell in set(label_cells(table, name, options))]
        return []

    def _follow_folders(self, labels: Labels, names: list[str]) -> None:
        """Other splits have class folders, and this one has a table or label files."""
        own = set(labels.texts)
        if are_class_numbers(own) and not are_class_numbers(set(names)):
            self._name_the_numbers(labels, own, names)
        elif not own.isdisjoint(names):
            labels.folder_names += names
            # The other splits count only the labels that they find without being told.
            if recognise(self.folders, self.layout.folder, None, None).labels != labels.place:
                labels.folders_come_first = True
                self._tell_of_further_classes(labels, own - set(names))

    def _tell_of_further_classes(self, labels: Labels, further: set[str]) -> None:
        if further:
            self.context.doubt(
                f"{labels.place} has labels that are no class folder of the other splits, such as "
                f"{quoted(min(further))}. They are numbered after those.\n"
                "List all classes in source.classes."
            )

    def _name_the_numbers(self, labels: Labels, own: set[str], names: list[str]) -> None:
        largest = max(map(int, own))
        if largest < len(names):
            labels.columns = {
                column: [names[int(text)] for text in labels.texts] for column in labels.columns
            }
            labels.others, labels.folder_names = [], names
        if largest >= len(names):
            self.context.doubt(
                f"{labels.place} has labels up to {largest}, but the class folders of the other "
                f"splits are numbered from 0 to {len(names) - 1}, so the splits disagree.\nGive "
                "the folders' names in the file, or pass source.label_type=int and remap them."
            )
        elif not self.options.type:
            self.context.doubt(
                f"The numbers in {labels.place} are taken to count the other splits' class "
                f"folders from 0: {listed(names, 3)}.\nPass source.label_type=class if they do."
            )
