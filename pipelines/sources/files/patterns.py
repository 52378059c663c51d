"""The files that one field's folder or glob names."""

import os
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed
from pipelines.core.urls import joined
from pipelines.sources.respelling import as_spelled_on_disk, respellings
from pipelines.sources.split_names import spellings_of
from pipelines.storage import store_for
from pipelines.storage.listing import Listing, fixed_folder, list_files


class FieldFiles:
    def __init__(
        self, context: Context, field: str, patterns: str | list[str], root: str | None
    ) -> None:
        store, self.field, self.option = store_for(context), field, f"source.fields.{field}"
        self.patterns = [patterns] if isinstance(patterns, str) else patterns
        list_all = partial(list_files, store, suffixes=("",), option=self.option, root=root)
        try:
            listing = list_all(self.patterns, progress=context.progress)
        except ConfigError:
            matches = partial(_matches, list_all)
            self.patterns = [as_spelled_on_disk(p, context.split, matches) for p in self.patterns]
            listing = list_all(self.patterns, progress=False)
        # "**" ends in its own separator.
        self.listing = replace(listing, names=[name.replace("/ ", "/") for name in listing.names])
        whole = [joined(root, each) for each in self.patterns]
        self.folder = fixed_folder(store, whole)
        """The deepest that holds all the files."""
        if all(store.kind(store.absolute(each)) == "folder" for each in whole):
            self._tell_of_several_kinds(context)

    def _tell_of_several_kinds(self, context: Context) -> None:
        """A folder stands for all its files, and a README among them would become a sample."""
        kinds = Counter(os.path.splitext(path)[1].lower() for path in self.listing.paths)
        if len(kinds) > 1:
            (usual, _), *_ = counts = kinds.most_common()
            found = listed(f"{count:,} {kind or 'without a suffix'}" for kind, count in counts)
            folder = self.patterns[0].rstrip("/")
            words = spellings_of(context.split)
            folder = next(
                (each for w in words for each in respellings(folder, w, "${split}")), folder
            )
            context.doubt(
                f"{self.option} takes every file of its folder: {found}.\nTo take one kind, write "
                f'"{folder}/**/*{usual}", or for all of them "{folder}/**/*.*".'
            )


def _matches(list_all: Callable[..., Listing], pattern: str) -> bool:
    try:
        return bool(list_all(pattern, progress=False).paths)
    except ConfigError:
        return False
