"""Finds the files beside the pictures that look like their labels."""

import os
import re
from contextlib import suppress

from pipelines.core.context import Context
from pipelines.core.errors import DataError, listed
from pipelines.sources.images import imagenet
from pipelines.sources.images.folders import Folders
from pipelines.sources.split_names import split_in, usual_spelling

METADATA = ("metadata.csv", "metadata.jsonl", "metadata.parquet")

_TABLES = (".csv", ".tsv", ".jsonl", ".parquet")
_ABOUT_LABELS = re.compile(r"label|annot|metadata|solution|truth|attr|caption")
_SIDECARS = {
    ".txt": "In place of this source, use dataset=captions for captions or dataset=yolo for boxes. "
    "For classes, set source.labels to their folder.",
    ".xml": "Pair them with the files source.",
    ".json": "Pair them with the files source, and the json decoder.",
}
_JUDGED_PICTURES = 8


class LabelSearch:
    """`around` are the folders to look in, the nearest first."""

    def __init__(self, folders: Folders, around: list[str], split: str) -> None:
        self._folders, self._around = folders, around
        own = next(filter(None, (split_in(os.path.basename(each)) for each in around[:2])), None)
        self._split = own.split if own else usual_spelling(split)

    def metadata(self) -> str | None:
        return self._first_of(METADATA)

    def well_known(self, are_wanted: bool) -> str | None:
        """A file that is made to hold the labels of these pictures.

        One whose name may mean something else counts only if labels `are_wanted`.
        """
        names = imagenet.VALIDATION_LABELS + (("val.txt",) if are_wanted else ())
        if self._split == "val" and (found := self._first_of(names)):
            return found
        return self.metadata() if are_wanted else None

    def likely(self, surely: bool) -> list[str]:
        """Judged by name. `surely` keeps those whose name says that they are labels."""
        found = []
        for folder in self._around:
            with suppress(DataError):  # a folder above need not be readable
                names = self._folders.documents(folder)
                found += [os.path.join(folder, n) for n in names if self._is_likely(n, surely)]
        return found

    def _is_likely(self, name: str, surely: bool) -> bool:
        carried, lower = split_in(name), name.lower()
        if "submission" in lower or (carried and carried.split != self._split):
            return False
        if surely:
            return lower in METADATA or (lower.startswith("labels.") and lower.endswith(_TABLES))
        is_list = bool(carried) and lower.endswith(".txt") and not re.search(r"\d{3}", lower)
        return lower.endswith(_TABLES) or is_list or bool(_ABOUT_LABELS.search(lower))

    def _first_of(self, names: tuple[str, ...]) -> str | None:
        paths = (os.path.join(folder, name) for folder in self._around for name in names)
        return next((path for path in paths if self._folders.store.kind(path) == "file"), None)


def tell_of_unread(paths: list[str], instead: str, why: str, context: Context) -> None:
    """`instead` is the value of `labels` that says what is done now."""
    which = f"{paths[0]} looks" if len(paths) == 1 else f"{listed(paths, 3)} look"
    fix = "Name the labels in source.labels, with source.label_column and source.label_type."
    if os.path.basename(paths[0]) in METADATA:
        fix = "Pass source.columns=all for its labels and a field of each other column."
    elif paths[0].endswith("coco.json"):
        fix = "For boxes write source: {type: coco, path: PICTURES, annotations: JSON}."
    context.doubt(
        f"{which} like labels, and {'is' if len(paths) == 1 else 'are'} not read.{why}\n"
        f"{fix} Else pass source.labels={instead}."
    )


def tell_of_sidecars(folders: Folders, paths: list[str], instead: str, context: Context) -> bool:
    """The answer says whether most pictures have a text file of their own name."""
    sample = paths[:: len(paths) // _JUDGED_PICTURES + 1]
    for suffix, fix in _SIDECARS.items():
        beside = [os.path.splitext(path)[0] + suffix for path in sample]
        found = list(filter(folders.store.kind, beside))
        if 2 * len(found) > len(sample):
            context.doubt(
                f"Files such as {found[0]} lie beside the images, and are not read.\n"
                f"{fix} Else pass source.labels={instead}."
            )
            return True
    return False


def training_tables(folders: Folders, table: str) -> list[str]:
    """`trainLabels.csv` for `valLabels.csv`."""
    folder, name = os.path.split(table)
    if not (own := split_in(name)):
        return []
    others = folders.documents(folder)
    wanted = own._replace(split="train")
    return [os.path.join(folder, other) for other in others if split_in(other) == wanted]
