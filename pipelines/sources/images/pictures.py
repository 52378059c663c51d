"""The pictures of one split, and how the files around them are laid out."""

import os
from functools import cached_property

from pipelines.core.context import Context
from pipelines.sources.images import split_pictures
from pipelines.sources.images.folder_doubts import refuse_other_layouts
from pipelines.sources.images.folders import Folders
from pipelines.sources.images.layout import FolderLayout, find_beside, folders_around, recognise
from pipelines.sources.images.matching import Matcher
from pipelines.sources.images.options import LabelOptions, PicturesBySplit, SplitTable
from pipelines.sources.images.picture_files import list_pictures
from pipelines.sources.images.split_folders import choose_split
from pipelines.sources.split_names import is_split
from pipelines.storage import store_for
from pipelines.storage.listing import fixed_folder


class Pictures:
    def __init__(
        self,
        path: str | list[str],
        masks: str | None,
        suffixes: list[str] | None,
        by_split: PicturesBySplit | None,
        options: LabelOptions,
        context: Context,
    ) -> None:
        store = store_for(context)
        self.folders, self.by_split = Folders(store), by_split
        top = store.absolute(path) if path and isinstance(path, str) else ""
        self.is_whole_folder = store.kind(top) == "folder"
        if self.is_whole_folder:
            folder = self._split_folder(top, options, context)
        else:
            listing = list_pictures(path, suffixes, context)
            top = folder = fixed_folder(store, path)
        has_own_folder = folder != top or is_split(os.path.basename(folder))
        self.is_picked = isinstance(by_split, SplitTable) or bool(by_split and not has_own_folder)
        """Whether the split's pictures lie among those of others."""
        self.around = folders_around(folder, top)
        labels = find_beside(store, self.around, options.path, "labels")
        masks = find_beside(store, self.around, masks, "masks")
        self.layout = FolderLayout(folder, folder, labels, masks)
        if self.is_whole_folder:
            self.layout = recognise(self.folders, folder, labels, masks)
            listing = list_pictures(self.layout.pictures, suffixes, context)
        self.paths, self.passed_over = listing.paths, listing.passed_over
        if self.is_whole_folder and self.layout.masks:  # the masks may lie among the pictures
            self.paths = [p for p in self.paths if not p.startswith(self.layout.masks + os.sep)]
        if self.is_picked:
            self.paths = self._picked(options.encoding, context)
        elif by_split is None and isinstance(path, str):  # a list says that all are meant
            split_pictures.tell_of_mixed_splits(self.paths, self.layout.pictures, context)

    @cached_property
    def matcher(self) -> Matcher:
        return Matcher(self.paths, self.layout.pictures)

    def _split_folder(self, top: str, options: LabelOptions, context: Context) -> str:
        are_guessed = not (options.labels or options.says_that_folders_are_classes)
        if are_guessed and not self._has_companions(top):
            refuse_other_layouts(self.folders, top)
        if self.by_split not in (None, True):
            return top
        folder = choose_split(self.folders, top, self.by_split is not None, options, context)
        if are_guessed and folder != top and not self._has_companions(folder):
            refuse_other_layouts(self.folders, folder)
        return folder

    def _has_companions(self, folder: str) -> bool:
        layout = recognise(self.folders, folder, None, None)
        return bool(layout.labels or layout.masks or layout.rival_tables)

    def _picked(self, encoding: str | None, context: Context) -> list[str]:
        folder, option = self.layout.pictures, self.by_split
        if not isinstance(option, SplitTable):
            return split_pictures.by_names(self.paths, folder, context)
        table = find_beside(self.folders.store, self.around, option.table, "by_split.table")
        assert table is not None
        return split_pictures.by_table(
            Matcher(self.paths, folder), table, option, encoding, context
        )
