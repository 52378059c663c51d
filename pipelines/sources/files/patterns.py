"""The files that one field's folder or glob names."""

import os
from collections import Counter
from dataclasses import replace

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, listed
from pipelines.sources.split_names import is_split, spellings_of
from pipelines.storage import store_for
from pipelines.storage.listing import fixed_folder, list_files


class FieldFiles:
    def __init__(
        self, context: Context, field: str, patterns: str | list[str], root: str | None
    ) -> None:
        store, self.field, self.option = store_for(context), field, f"source.fields.{field}"
        self.patterns = [patterns] if isinstance(patterns, str) else patterns
        try:
            listing = list_files(
                store, patterns, ("",), option=self.option, root=root, progress=context.progress
            )
        except ConfigError as error:
            raise ConfigError(f"{error}{self._other_spelling(context, root)}") from None
        # "**" ends in its own separator.
        self.listing = replace(listing, names=[name.replace("/ ", "/") for name in listing.names])
        whole = [os.path.join(root or "", os.path.expanduser(each)) for each in self.patterns]
        self.folder = fixed_folder(store, whole)
        """The deepest that holds all the files."""
        if all(store.kind(store.absolute(each)) == "folder" for each in whole):
            self._tell_of_several_kinds(context)

    def _other_spelling(self, context: Context, root: str | None) -> str:
        store = store_for(context)
        for other in spellings_of(context.split) if is_split(context.split) else ():
            respelled = self.patterns[0].replace(context.split, other) if self.patterns else ""
            fixed = os.path.join(root or "", respelled.partition("*")[0].rpartition("/")[0])
            if other != context.split and other in fixed and store.kind(store.absolute(fixed)):
                return f" The data calls this split {other}: pass split={other}."
        return ""

    def _tell_of_several_kinds(self, context: Context) -> None:
        """A folder stands for all its files, and a README among them would become a sample."""
        kinds = Counter(os.path.splitext(path)[1].lower() for path in self.listing.paths)
        if len(kinds) > 1:
            (usual, _), *_ = counts = kinds.most_common()
            found = listed(f"{count:,} {kind or 'without a suffix'}" for kind, count in counts)
            folder = self.patterns[0].rstrip("/")
            context.doubt(
                f"{self.option} takes every file of its folder: {found}.\nTo take one kind, or to "
                f'say that all are meant, write a glob such as "{folder}/**/*{usual}".'
            )
