"""Decides where the labels of some pictures come from, and what they become."""

import os
from dataclasses import replace

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, counted, first_line, listed, quoted
from pipelines.core.progress import notice
from pipelines.sources.images import class_doubts, folder_doubts
from pipelines.sources.images import labels as read_labels
from pipelines.sources.images.classes import Classes
from pipelines.sources.images.label_search import (
    LabelSearch,
    tell_of_sidecars,
    tell_of_unread,
)
from pipelines.sources.images.label_tables import LabelTable, read_table
from pipelines.sources.images.label_values import LabelValues, as_flags, as_values
from pipelines.sources.images.labels import Labels, MatchedRows
from pipelines.sources.images.matching import nearest
from pipelines.sources.images.options import LabelOptions
from pipelines.sources.images.pictures import Pictures
from pipelines.sources.images.shared_classes import OtherSplits
from pipelines.sources.split_names import usual_spelling


class Labelling:
    def __init__(
        self, pictures: Pictures, options: LabelOptions, leave_out: bool, context: Context
    ) -> None:
        self._pictures, self._layout, self._folders = pictures, pictures.layout, pictures.folders
        self._options, self._leave_out, self._context = options, leave_out, context
        self._search = LabelSearch(self._folders, pictures.around, context.split)
        self.table: tuple[LabelTable, MatchedRows] | None = None
        self.labels = self._find()
        are_expected = options.labels != "none" and usual_spelling(context.split) != "test"
        if self.labels is None and are_expected and (options.type or options.column):
            option = "label_column" if options.column else "label_type"
            context.doubt(
                f"source.{option} is set, but {self._layout.pictures} has no labels.\n"
                "Name them in source.labels, or pass source.labels=none."
            )

    def _find(self) -> Labels | None:
        options, layout = self._options, self._layout
        if options.labels == "none":
            return None
        if options.labels == "folders":
            return self._from_folders()
        wants_table = (options.columns or options.column) and not layout.labels
        if wants_table and (metadata := self._search.metadata()):
            return self._from(metadata)
        if layout.rival_tables:
            raise ConfigError(
                f"{layout.folder} holds several tables: "
                f"{listed(map(os.path.basename, layout.rival_tables))}.\n"
                "Name the one with the labels in source.labels."
            )
        if layout.labels:
            return self._from(layout.labels)
        labels = self._from_folders()
        if labels and len(labels.folder_names) == 1 and options.labels is None:
            return self._beside("folders") or labels
        if labels is None:
            return self._beside("none")
        if not options.says_that_folders_are_classes:
            self._tell_of_rivals_to_folders()
        return labels

    def _tell_of_rivals_to_folders(self) -> None:
        paths, context = self._pictures.paths, self._context
        around = [*self._pictures.around, os.path.dirname(paths[0])]
        if unread := LabelSearch(self._folders, around, context.split).likely(surely=True):
            tell_of_unread(unread, "folders", " The folders are the classes.", context)
        else:
            tell_of_sidecars(self._folders, paths, "folders", context)

    def _beside(self, instead: str) -> Labels | None:
        """For pictures without classes: uses or names what looks like their labels."""
        if known := self._search.well_known(are_wanted=bool(self._options.type)):
            try:
                return self._from(known)
            except (ConfigError, DataError) as error:
                self.table = None
                tell_of_unread([known], instead, f" {first_line(str(error))}", self._context)
            return None
        told = tell_of_sidecars(self._folders, self._pictures.paths, instead, self._context)
        if not told and (likely := self._search.likely(surely=False)):
            tell_of_unread(likely, instead, "", self._context)
        return None

    def _from_folders(self) -> Labels | None:
        folder, levels = self._layout.pictures, self._options.levels
        if labels := read_labels.from_folders(self._pictures.paths, folder, levels):
            names = self._folders.class_folders(folder, levels)
            labels.folder_names = [
                n for n in names if os.path.join(folder, n) != self._layout.masks
            ]
        return labels

    def _from(self, place: str) -> Labels:
        matcher, options, context = self._pictures.matcher, self._options, self._context
        if self._folders.store.kind(place) == "folder":
            with_others = self._pictures.is_picked and options.gives_classes
            labels = read_labels.from_files(matcher, place, options, with_others, context)
            self._require_all(labels, f"label file in {place}")
            return labels
        table = read_table(place, matcher, options.encoding, context)
        columns = read_labels.label_columns(table, options, context)
        rows = read_labels.match_rows(table, matcher, context.split)
        labels = read_labels.from_table(table, columns, rows, matcher, options)
        self._require_all(labels, f"row in {place}")
        self._check_rows(table, rows)
        self.table = table, rows
        return labels

    def _require_all(self, labels: Labels, what: str) -> None:
        alone, matcher = labels.unlabelled, self._pictures.matcher
        if alone and not (self._leave_out and len(alone) < len(matcher.paths)):
            fix = "Add it, or pass source.unpaired=leave_out to read only the images that have one."
            raise matcher.unpaired(alone, what, labels.offered, fix)

    def _check_rows(self, table: LabelTable, rows: MatchedRows) -> None:
        pictures, strangers, splits = self._pictures, rows.strangers, table.splits()
        own = {splits[row] for row in rows.first.values()} if splits else set()
        if len(own) > 1 and pictures.by_split is None:
            self._context.doubt(
                f"{table.path} gives its images the splits {listed(sorted(own))}, and all are "
                f'read for the split "{self._context.split}".\nTo read only its own, write '
                f"by_split: {{table: '{table.path}'}} under source, or else by_split: false."
            )
        if not strangers or self._leave_out or pictures.is_picked:
            return
        is_own = pictures.is_whole_folder and os.path.dirname(table.path) == self._layout.folder
        knows = pictures.matcher.knows
        if is_own and (missing := [row for row in strangers if not knows(table.names[row])]):
            name = table.names[missing[0]]
            raise DataError(
                f"{table.locate(missing[0])}: {quoted(name)} is not in {self._layout.pictures} "
                f"({counted(len(missing), 'such row')}).{nearest(name, pictures.paths)}\n"
                "Restore the image, or pass source.unpaired=leave_out."
            )
        notice(f"{table.path}: {counted(len(strangers), 'row')} for other images left unused.")

    def values(self, kept: list[int] | None, paths: list[str]) -> Classes | LabelValues | None:
        """`kept` are the numbers of the pictures at `paths`, unless those are all."""
        labels, options = self.labels, self._options
        if labels is None or not labels.columns:
            return None
        labels = labels if kept is None else labels.only(kept)
        if filler := options.filler:
            columns = {name: [c or filler for c in cells] for name, cells in labels.columns.items()}
            labels = replace(labels, columns=columns, others=[c or filler for c in labels.others])
        are_several = isinstance(options.column, list)
        if not options.gives_classes:
            return as_values(labels, paths, str(options.type), are_several)
        if are_several and (flags := as_flags(labels, paths)):
            if options.classes and len(options.classes) == len(labels.columns):
                flags.names = options.classes
            return flags
        return self._classes(labels, paths)

    def _classes(self, labels: Labels, paths: list[str]) -> Classes:
        options, context, own_folders = self._options, self._context, list(labels.folder_names)
        if options.classes is None:
            matcher = None if labels.from_folders else self._pictures.matcher
            OtherSplits(self._folders, self._layout, options, context).add_to(labels, matcher)
        class_doubts.refuse_captions(labels, options)
        if len(labels.columns) > 1:
            joined = list(map("\n".join, zip(*labels.columns.values(), strict=True)))
            labels = replace(labels, columns=dict.fromkeys(labels.columns, joined))
        if options.case == "lower":
            labels = _in_lower_case(labels)
        classes = Classes(labels, paths, options, context)
        class_doubts.tell_of_doubts(labels, classes, options, context)
        if self.table and self.table[1].further and classes.multi_hot:
            self._tell_of_repeated_rows(*self.table)
        if labels.from_folders and not options.says_that_folders_are_classes:
            self._tell_of_folders(labels, classes, own_folders)
        return classes

    def _tell_of_repeated_rows(self, table: LabelTable, rows: MatchedRows) -> None:
        if not self._options.says_what_labels_are:
            _, row = rows.further[0]
            self._context.doubt(
                f"{table.locate(row)}: {table.names[row]} has a second row, so an image may have "
                "several classes and every label is a multi-hot vector.\nFix the row, or pass "
                "source.label_type=class if that is meant."
            )

    def _tell_of_folders(self, labels: Labels, classes: Classes, names: list[str]) -> None:
        pictures, folder, context = self._pictures, self._layout.pictures, self._context
        if folder_doubts.tell_of_doubts(pictures.paths, folder, names, context):
            return
        is_all = pictures.is_whole_folder and not pictures.is_picked and not self._leave_out
        if is_all and not self._options.separator and self._options.case != "lower":
            known = classes.used | labels.elsewhere
            folder_doubts.tell_of_empty_classes(
                folder, [n for n in names if n not in known], context
            )


def _in_lower_case(labels: Labels) -> Labels:
    def lowered(texts: list[str]) -> list[str]:
        return list(map(class_doubts.folded, texts))

    if training := labels.training:
        texts, names = set(lowered(list(training.texts))), lowered(training.folder_names)
        training = replace(training, texts=texts, folder_names=names)
    return replace(
        labels,
        training=training,
        columns={name: lowered(cells) for name, cells in labels.columns.items()},
        others=lowered(labels.others),
        folder_names=lowered(labels.folder_names),
    )
