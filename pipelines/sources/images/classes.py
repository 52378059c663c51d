"""Turns the texts of labels into a list of classes and the class numbers of each picture."""

import hashlib
import re
from typing import Any

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError, quoted, suggest
from pipelines.core.protocols import Array, Indices
from pipelines.sources.images.labels import Labels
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
        distinct = {*codes, *labels.others, *labels.folder_names}
        # The name of a folder is one class, unless the user says what separates several.
        whole = set(options.classes or ()) | set(() if separator else labels.folder_names)
        if separator is None:
            marks = guess_marks(distinct, whole, options.classes, context)
        else:
            marks = "\n" + separator
        parts = {text: split_label(text, marks, whole) for text in distinct}
        found = {part for text_parts in parts.values() for part in text_parts}
        self.names = options.classes or _in_order(found, labels)
        self.multi_hot = bool(separator) or any(len(each) > 1 for each in parts.values())
        self.multi_hot |= len(labels.columns) > 1

        number_of = {name: number for number, name in enumerate(self.names)}
        for text in codes:
            if not parts[text] and not self.multi_hot:
                raise DataError(
                    f"{paths[texts.index(text)]} has an empty label.\nGive it one, name a class "
                    "for it in source.missing_label, or set source.label_separator if a picture "
                    "may have none."
                )
            for part in parts[text]:
                if part not in number_of:
                    raise DataError(
                        f"{paths[texts.index(text)]} has the class {quoted(part)}, which is not "
                        f"in source.classes. {suggest(part, self.names)}\n"
                        "Add the class, or set source.path to leave its pictures out."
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


def _in_order(names: set[str], labels: Labels) -> list[str]:
    """In tables and files, numbers keep their values, even where some number is unused."""
    keep_values = not labels.folder_names and are_class_numbers(names)
    if keep_values and (largest := max(map(int, names))) < _LARGEST_CLASS_NUMBER:
        return list(map(str, range(largest + 1)))
    first = set(labels.folder_names) if labels.folders_come_first else names
    return sorted(names, key=lambda name: (name not in first, natural_key(name)))
