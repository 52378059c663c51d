"""Gives a class one number in all splits: the one that it has for training.

The training split counts only its own labels and those of plainly named folders beside it. Models
have been trained on those numbers, so nothing else that is found may change them.
"""

import os
from contextlib import suppress
from dataclasses import dataclass, field, replace
from itertools import chain

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, first_line, listed
from pipelines.core.suffixes import IMAGE_SUFFIXES
from pipelines.core.urls import is_absolute
from pipelines.sources.images.classes import are_class_numbers
from pipelines.sources.images.folders import Folders
from pipelines.sources.images.label_search import training_tables
from pipelines.sources.images.label_tables import read_table
from pipelines.sources.images.labels import (
    Labels,
    TrainingLabels,
    from_files,
    label_cells,
    label_columns,
)
from pipelines.sources.images.layout import TABLE_SUFFIXES, FolderLayout, recognise
from pipelines.sources.images.matching import Matcher
from pipelines.sources.images.options import LabelOptions
from pipelines.sources.images.split_folders import plain_siblings, training_sibling
from pipelines.sources.respelling import respellings
from pipelines.sources.split_names import spellings_of, split_in, usual_spelling
from pipelines.storage.listing import list_files, natural_key


@dataclass
class OtherSplits:
    folders: Folders
    layout: FolderLayout
    options: LabelOptions
    context: Context
    _read: dict[str, set[str]] = field(default_factory=dict)

    def add_to(self, labels: Labels, matcher: Matcher | None) -> None:
        """`matcher` is that of the pictures, unless their labels are folders."""
        training = self._training(labels, matcher) if self._split_of(labels) != "train" else None
        if training:
            self._name_the_numbers(labels, training)
            labels.training = training
        else:
            labels.others += self._beside(self.layout.folder, self.options.path)

    def _split_of(self, labels: Labels) -> str:
        names = map(os.path.basename, (labels.place, self.layout.folder))
        found = next(filter(None, map(split_in, names)), None)
        return found.split if found else usual_spelling(self.context.split)

    def _beside(self, folder: str, given: str | None) -> set[str]:
        """The labels of the plainly named splits. `given` is `source.labels` for that folder."""
        texts: set[str] = set()
        for sibling in plain_siblings(self.folders, folder, self.context.split):
            own = os.path.join(sibling, given) if given and not is_absolute(given) else None
            layout = recognise(self.folders, sibling, self._existing(own), None)
            if layout.labels and self.options.labels != "folders":
                with suppress(ConfigError):  # a split whose pictures or labels are not there yet
                    texts |= self._texts_in(layout.labels, self._matcher_of(layout), [])
            elif not given:
                texts.update(self.folders.class_folders(layout.pictures, self.options.levels))
        return texts

    def _training(self, labels: Labels, matcher: Matcher | None) -> TrainingLabels | None:
        folder = training_sibling(self.folders, self.layout.folder, self.context.split)
        place = None if labels.from_folders else self._place_for_training(labels)
        layout = recognise(self.folders, folder, place, None) if folder else None
        given = self._option_for_training(labels) if place else None
        if layout and not place and self.options.labels != "folders":
            given = None if layout.labels else self._table_named_for(layout)
            place = layout.labels or given
        if place and (texts := self._training_texts(place, layout, labels, matcher)):
            training = TrainingLabels(place, texts, [])
        elif place or not layout or self._is_labelled_across_folders(labels):
            return None
        elif names := self.folders.class_folders(layout.pictures, self.options.levels):
            training = TrainingLabels(layout.pictures, set(names), sorted(names, key=natural_key))
        else:
            return None
        if folder:
            training.texts |= self._beside(folder, given)
        return training

    def _table_named_for(self, layout: FolderLayout) -> str | None:
        """`train.csv` in or beside a training folder that has no class folders."""
        if self.folders.subfolders(layout.pictures):
            return None
        around = layout.folder, os.path.dirname(layout.folder)
        names = [word + suffix for word in spellings_of("train") for suffix in TABLE_SUFFIXES]
        paths = (os.path.join(folder, name) for folder in around for name in names)
        return next(filter(self._existing, paths), None)

    def _is_labelled_across_folders(self, labels: Labels) -> bool:
        """Pictures that have both folders and a table are labelled by something else than those."""
        return not labels.from_folders and bool(self.folders.subfolders(self.layout.pictures))

    def _place_for_training(self, labels: Labels) -> str | None:
        """`train.csv` for `val.csv`, or `train/metadata.csv` for `val/metadata.csv`."""
        tables = training_tables(self.folders, labels.place)
        candidates = chain(self._respelled(labels.place, labels), tables)
        return next(filter(self._existing, candidates), None)

    def _option_for_training(self, labels: Labels) -> str | None:
        given = self.options.path
        return given and [given, *self._respelled(given, labels)][-1]

    def _respelled(self, path: str, labels: Labels) -> list[str]:
        olds, news = spellings_of(self._split_of(labels)), spellings_of("train")
        return [each for old in olds for new in news for each in respellings(path, old, new)]

    def _training_texts(
        self, place: str, layout: FolderLayout | None, labels: Labels, matcher: Matcher | None
    ) -> set[str]:
        try:
            with suppress(ConfigError):  # the training pictures need not be there
                matcher = self._matcher_of(layout) if layout else matcher
            return self._texts_in(place, matcher, list(labels.columns)) if matcher else set()
        except (ConfigError, DataError) as error:
            self.context.doubt(
                f"The classes of {labels.place} may have other numbers than for training, since "
                f"{place} cannot be read. {first_line(str(error))}\n"
                "List all classes in source.classes."
            )
            return set()

    def _matcher_of(self, layout: FolderLayout) -> Matcher:
        store = self.folders.store
        listing = list_files(store, layout.pictures, IMAGE_SUFFIXES, option="", progress=False)
        return Matcher(listing.paths, layout.pictures)

    def _texts_in(self, place: str, matcher: Matcher, columns: list[str]) -> set[str]:
        """Of a table or a folder of label files. `columns` are taken if the table has them."""
        options, quiet = self.options, replace(self.context, progress=False)
        if place not in self._read:
            if self.folders.store.kind(place) == "folder":
                cells = from_files(matcher, place, options, False, quiet).texts
            else:
                table = read_table(place, matcher, options.encoding, quiet)
                if not columns or not set(columns) <= set(table.columns):
                    columns = label_columns(table, options, quiet)
                cells = [cell for name in columns for cell in label_cells(table, name, options)]
            self._read[place] = {cell or options.filler for cell in cells} - {""}
        return set(self._read[place])

    def _existing(self, path: str | None) -> str | None:
        return path if path and self.folders.store.kind(path) else None

    def _name_the_numbers(self, labels: Labels, training: TrainingLabels) -> None:
        """For a table of class numbers, where training has folders with names."""
        own, names = set(labels.texts), training.folder_names
        is_numbered = not labels.from_folders and are_class_numbers(own)
        if not (is_numbered and names) or are_class_numbers(set(names)):
            return
        if (largest := max(map(int, own))) >= len(names):
            self.context.doubt(
                f"{labels.place} has labels up to {largest}, but the class folders for training "
                f"are numbered from 0 to {len(names) - 1}, so the splits disagree.\nGive the "
                "folders' names in the file, or pass source.label_type=int and remap them."
            )
            return
        labels.columns = {name: [names[int(n)] for n in labels.texts] for name in labels.columns}
        labels.others = []
        if not self.options.type:
            self.context.doubt(
                f"The numbers in {labels.place} are taken to count the class folders for training "
                f"from 0: {listed(names, 3)}.\nPass source.label_type=class if they do."
            )
