"""Turns the texts of labels into a list of classes and the class numbers of each picture."""

import hashlib
import re
from typing import Any

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError, quoted, suggest
from pipelines.core.protocols import Array, Indices
from pipelines.sources.images.labels import Labels, TrainingLabels
from pipelines.sources.images.options import LabelOptions
from pipelines.sources.images.separators import guess_marks, split_label
from pipelines.storage.listing import natural_key

_LARGEST_CLASS_NUMBER = 1_000_000


class Classes:
    """One class number for each picture or, if any label has several, a multi-hot vector."""

    def __init__(
        self, labels: Labels, paths: list[str], options: LabelOptions, context: Context
    ) -> None:
        texts, separator = labels.texts, options.separator
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        own = {*codes, *labels.others, *labels.folder_names}
        training = labels.training
        parts = _classes_in(own, labels, training, options, context)
        if training and not _share_a_class(own, training, parts):
            # Such as a folder called `unknown`, or numbers that could not be named.
            training, parts = None, _classes_in(own, labels, None, options, context)
        self.names = options.classes or _numbered(parts, labels, training, options, context)
        self.multi_hot = bool(separator) or any(len(each) > 1 for each in parts.values())
        self.multi_hot |= len(labels.columns) > 1

        number_of = {name: number for number, name in enumerate(self.names)}
        for text in codes:
            if not parts[text] and not self.multi_hot:
                raise DataError(
                    f"{paths[texts.index(text)]} has an empty label.\nGive it one, name a class "
                    "for it in source.missing_label, or set source.label_separator if an image "
                    "may have none."
                )
            for part in parts[text]:
                if part not in number_of:
                    raise DataError(
                        f"{paths[texts.index(text)]} has the class {quoted(part)}, which is not "
                        f"in source.classes. {suggest(part, self.names)}\n"
                        "Add the class, or set source.path to leave its images out."
                    )
        self.used = {part for text in codes for part in parts[text]}
        self._codes = np.array([codes[text] for text in texts], np.int64)
        self._numbers = np.array([number_of[p] for text in codes for p in parts[text]], np.int64)
        self._starts = np.cumsum([0, *(len(parts[text]) for text in codes)])

    def signature(self) -> Any:
        tables = b"".join(table.tobytes() for table in (self._codes, self._numbers, self._starts))
        return self.names, self.multi_hot, hashlib.sha256(tables).hexdigest()

    def read(self, indices: Indices) -> Array:
        codes = self._codes[indices]
        if not self.multi_hot:
            return self._numbers[codes]
        vectors = np.zeros((len(indices), len(self.names)), np.int64)
        for vector, code in zip(vectors, codes.tolist(), strict=True):
            vector[self._numbers[self._starts[code] : self._starts[code + 1]]] = 1
        return vectors


def are_class_numbers(names: set[str]) -> bool:
    return bool(names) and all(re.fullmatch(r"0|[1-9][0-9]{0,8}", name) for name in names)


def _classes_in(
    own: set[str],
    labels: Labels,
    training: TrainingLabels | None,
    options: LabelOptions,
    context: Context,
) -> dict[str, list[str]]:
    """For each label here and for training.

    A folder's name is one class, unless training divides it.
    """
    texts, whole = own | training.texts if training else own, set(options.classes or ())
    if not options.separator:
        are_all_folders = labels.from_folders and (not training or training.folder_names)
        whole |= texts if are_all_folders else set(training.folder_names if training else ())
    marks = "\n" + (options.separator or "")
    if options.separator is None:
        judged = training.texts if training and not training.folder_names else texts
        marks = guess_marks(judged, whole, options.classes, context)
    return {text: split_label(text, marks, whole) for text in texts}


def _share_a_class(own: set[str], training: TrainingLabels, parts: dict[str, list[str]]) -> bool:
    here, there = (
        {part for text in each for part in parts[text]} for each in (own, training.texts)
    )
    return not here.isdisjoint(_in_order(there, bool(training.folder_names)))


def _numbered(
    parts: dict[str, list[str]],
    labels: Labels,
    training: TrainingLabels | None,
    options: LabelOptions,
    context: Context,
) -> list[str]:
    found = {part for each in parts.values() for part in each}
    if training is None:
        return _in_order(found, labels.from_folders)
    are_folders = bool(training.folder_names)
    known = training.texts
    if options.separator or not are_folders:
        known = {part for text in known for part in parts[text]}
    names = _in_order(known, are_folders)
    taken = set(names)
    further = [name for name in _in_order(found, are_folders) if name not in taken]
    if further:
        context.doubt(
            f"{labels.place} has classes that {training.place} lacks, such as "
            f"{quoted(min(found - taken))}. They are numbered after those for training.\n"
            "List all classes in source.classes."
        )
    return names + further


def _in_order(names: set[str], are_folders: bool) -> list[str]:
    """In tables and files, numbers keep their values, even where some number is unused."""
    keep_values = not are_folders and are_class_numbers(names)
    if keep_values and (largest := max(map(int, names))) < _LARGEST_CLASS_NUMBER:
        return list(map(str, range(largest + 1)))
    return sorted(names, key=natural_key)
