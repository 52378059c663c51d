"""Labels from the folders that the files lie in."""

import os
from functools import cached_property

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError, quoted, suggest
from pipelines.core.protocols import Indices
from pipelines.sources.files.patterns import FieldFiles
from pipelines.sources.split_names import is_split
from pipelines.storage import store_for
from pipelines.storage.listing import natural_key, own_subfolders, subfolders

_LEVELS_BELOW_A_SPLIT = 2


class ClassFolders:
    """The classes are the folders at the first wildcard, in this split and those beside it."""

    def __init__(self, files: FieldFiles, context: Context) -> None:
        self._files, self._store, self._split = files, store_for(context), context.split

    def numbered(self, paths: list[str], given: list[str] | None) -> tuple[list[str], Indices]:
        """The classes, and the number of each file's."""
        own = list(map(self._class_of, paths))
        classes = given or sorted(
            {*self._of_all_files(), *self._in_other_splits()}, key=natural_key
        )
        numbers = {name: number for number, name in enumerate(classes)}
        for path, name in zip(paths, own, strict=True):
            if name not in numbers:
                raise DataError(
                    f"{path} has the class {quoted(name)}, which is not in source.classes. "
                    f"{suggest(name, classes)}\nAdd the class, or narrow {self._files.option}."
                )
        return classes, np.array([numbers[name] for name in own], np.int64)

    def _class_of(self, path: str) -> str:
        name, below, _ = path.removeprefix(os.path.join(self._files.folder, "")).partition(os.sep)
        if not below:
            raise DataError(
                f"{path} lies in no class folder within {self._files.folder}.\nLet the first "
                f'wildcard of {self._files.option} stand for the class, as in "*/*.mp4".'
            )
        return name

    def _of_all_files(self) -> set[str]:
        """Also of those that `ids` leaves to other splits."""
        start = len(os.path.join(self._files.folder, ""))
        relative = (path[start:].partition(os.sep) for path in self._files.listing.paths)
        found = {name for name, below, _ in relative if below}
        # The other splits count a folder of this one even if it is empty.
        return found | set(own_subfolders(self._store, self._files.folder) if self._others else ())

    def _in_other_splits(self) -> set[str]:
        return {name for folder in self._others for name in own_subfolders(self._store, folder)}

    @cached_property
    def _others(self) -> list[str]:
        """The same folder of each other split."""
        above, below = self._files.folder, list[str]()
        for _ in range(_LEVELS_BELOW_A_SPLIT + 1):
            above, name = os.path.split(above)
            if name and (name == self._split or is_split(name)):
                names = (each for each in subfolders(self._store, above) if each != name)
                splits = (os.path.join(above, each, *below) for each in names if is_split(each))
                return [folder for folder in splits if self._store.kind(folder) == "folder"]
            below.insert(0, name)
        return []
