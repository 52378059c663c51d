"""Finds the label file of each picture of a YOLO data set, and reads them into arrays, once."""

import hashlib
import os
from functools import partial
from typing import NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError, quoted
from pipelines.core.retrying import retried
from pipelines.sources.detection.stored_arrays import Annotations, cached_annotations, text_of
from pipelines.storage import store_for
from pipelines.storage.file_set import FileSet
from pipelines.storage.listing import visible_entries
from pipelines.storage.store import Store
from pipelines.storage.visiting import for_each_file

_LARGEST_FILE = 1 << 28
# A box may hang over the edge, but numbers beyond these are pixels.
_LEAST_SHARE, _MOST_SHARE = -1, 2


class LabelFiles(NamedTuple):
    expected: list[str]
    """For each picture."""
    owners: list[int]
    """The pictures whose file is there."""
    unclaimed: list[str]
    """Files in the same folders that belong to no picture."""


class LineFormat(NamedTuple):
    classes: int
    keypoint_values: int


def find_label_files(store: Store, pictures: list[str]) -> LabelFiles:
    """They lie in `labels` where the pictures lie in `images`, or else beside them."""
    folders: dict[str, tuple[str, dict[str, str]]] = {}
    expected, owners = [], []
    for number, picture in enumerate(pictures):
        folder, _, name = picture.rpartition(os.sep)
        if folder not in folders:
            folders[folder] = _label_folder(store, folder)
        (place, files), stem = folders[folder], name.rpartition(".")[0]
        expected.append(files.get(stem) or f"{place}{os.sep}{stem}.txt")
        if stem in files:
            owners.append(number)
    there = {path for _, files in folders.values() for path in files.values()}
    unclaimed = [path for path in there - set(expected) if not path.endswith("classes.txt")]
    return LabelFiles(expected, owners, sorted(unclaimed))


def _label_folder(store: Store, pictures: str) -> tuple[str, dict[str, str]]:
    """The folder, and its label files by their stems."""
    parts = pictures.split(os.sep)
    at = max((at for at, part in enumerate(parts) if part in ("images", "JPEGImages")), default=0)
    parts[at] = "labels" if at else parts[at]
    apart = os.sep.join(parts)
    for folder in (apart, pictures):
        entries = visible_entries(store, folder) if store.kind(folder) == "folder" else ()
        names = (entry.name for entry in entries if entry.name.lower().endswith(".txt"))
        if files := {name[:-4]: os.path.join(folder, name) for name in names}:
            return folder, files
    return apart, {}


def read_labels(context: Context, place: str, paths: list[str], form: LineFormat) -> Annotations:
    """Its `owners` and faults go by the place of a file in `paths`."""
    files = FileSet(store_for(context), paths, label="labels", progress=context.progress)
    signature = hashlib.sha256(f"{files.signature} {form}".encode()).hexdigest()
    parse = partial(retried, _parse, files, form, context.progress)
    return cached_annotations(context, "yolo", place, signature, parse)


def _parse(files: FileSet, form: LineFormat, progress: bool) -> Annotations:
    def read(number: int) -> bytes:
        return next(files.store.read_files([files.paths[number]], _LARGEST_FILE))

    rows, faults = [], []
    contents = for_each_file(
        read, len(files), "Indexing labels", progress, any_rank=True, remote=files.is_remote
    )
    for number, data in enumerate(contents):
        try:
            rows += [(number, *row) for row in _rows(files.paths[number], data, form)]
        except DataError as error:
            faults.append((number, str(error)))
    table = np.array(rows, np.float64).reshape(-1, 6)
    owners, labels = table.T[:2].astype(np.int64)
    return Annotations(
        {"owners": owners, "labels": labels, "corners": table[:, 2:]}, {"faults": faults}
    )


def _rows(path: str, data: bytes, form: LineFormat) -> list[tuple[float, ...]]:
    rows = []
    for number, line in enumerate(text_of(path, data).rstrip("\x1a").splitlines(), 1):
        try:
            if words := line.split():
                rows.append(_row(words, form))
        except DataError as error:
            raise DataError(
                f"{path}, line {number}: {quoted(line.strip())} {error}\nCorrect that, or pass "
                "loader.on_error=skip."
            ) from None
    return rows


def _row(words: list[str], form: LineFormat) -> tuple[float, ...]:
    """The class and the corners. An outline gives the box around it."""
    try:
        label, *values = map(float, words)
    except ValueError:
        raise DataError("is not numbers with spaces between them.") from None
    if not (label.is_integer() and 0 <= label < form.classes):
        raise DataError(f"has the class {words[0]}, but the names go from 0 to {form.classes - 1}.")
    is_box = len(values) in (4, 4 + form.keypoint_values)
    if not is_box and (form.keypoint_values or len(values) < 6 or len(values) % 2):
        raise DataError(
            f"has {len(values)} numbers after its class. A box has 4, an outline 2 for each of its "
            "points, and a pose those that kpt_shape in data.yaml adds to its box."
        )
    values = values[:4] if is_box else values
    if not all(_LEAST_SHARE <= value <= _MOST_SHARE for value in values):
        raise DataError("has numbers that are no shares of the image's size, from 0 to 1.")
    if not is_box:
        return label, min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2])
    x, y, width, height = values
    return label, x - width / 2, y - height / 2, x + width / 2, y + height / 2
