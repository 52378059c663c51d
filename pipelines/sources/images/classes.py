"""Turns the texts of labels into a list of classes and the class numbers of each picture."""

import hashlib
import re
from collections import Counter
from typing import Any

import numpy as np

from pipelines.core.errors import DataError, quoted, suggest
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, Indices
from pipelines.storage.listing import natural_key

_ALWAYS_SEPARATE = "\n|;"
_LARGEST_CLASS_NUMBER = 1_000_000


class Classes:
    """One class number for each picture or, if any label has several, a multi-hot vector.

    `texts` are the pictures' labels, and `others` those elsewhere in the same data set.
    """

    def __init__(
        self,
        texts: list[str],
        others: list[str],
        paths: list[str],
        *,
        given: list[str] | None,
        separator: str | None,
        from_folders: bool,
    ) -> None:
        distinct = {*texts, *others}
        if from_folders and not separator:
            marks = ""
        else:
            marks = _guess_marks(distinct, given) if separator is None else "\n" + separator
        parts = {text: _split(text, marks, given) for text in distinct}
        found = {part for text_parts in parts.values() for part in text_parts}
        self.names = given or (None if from_folders else _as_numbers(found))
        self.names = self.names or sorted(found, key=natural_key)
        self._multi_hot = bool(separator) or any(len(each) > 1 for each in parts.values())

        number_of = {name: number for number, name in enumerate(self.names)}
        codes = {text: code for code, text in enumerate(dict.fromkeys(texts))}
        for text in codes:
            if not parts[text] and not self._multi_hot:
                raise DataError(
                    f"{paths[texts.index(text)]} has an empty label.\n"
                    "Give it one, or set source.label_separator if a picture may have none."
                )
            for part in parts[text]:
                if part not in number_of:
                    raise DataError(
                        f"{paths[texts.index(text)]} has the class {quoted(part)}, which is not "
                        f"in source.classes. {suggest(part, self.names)}\n"
                        "Add the class, or set source.path to leave its pictures out."
                    )
        self._codes = np.array([codes[text] for text in texts], np.int64)
        self._numbers = np.array([number_of[p] for text in codes for p in parts[text]], np.int64)
        self._starts = np.cumsum([0, *(len(parts[text]) for text in codes)])

    def signature(self) -> Any:
        tables = b"".join(table.tobytes() for table in (self._codes, self._numbers, self._starts))
        return self.names, self._multi_hot, hashlib.sha256(tables).hexdigest()

    def read(self, indices: Indices) -> Array:
        codes = self._codes[indices]
        if not self._multi_hot:
            return self._numbers[codes]
        vectors = np.zeros((len(indices), len(self.names or ())), np.int64)
        for vector, code in zip(vectors, codes.tolist(), strict=True):
            vector[self._numbers[self._starts[code] : self._starts[code + 1]]] = 1
        return vectors


def _split(text: str, marks: str, given: list[str] | None) -> list[str]:
    if not marks or (given and text in given):
        return [text]
    parts = re.split(f"[{re.escape(marks)}]", text)
    return list(dict.fromkeys(filter(None, map(str.strip, parts))))


def _guess_marks(texts: set[str], given: list[str] | None) -> str:
    """The characters that separate classes. "cat-dog" is two, but "t-shirt" is one."""
    marks = _ALWAYS_SEPARATE
    labels = {part for text in texts for part in _split(text, marks, given)}
    for mark in ",- ":
        pieces = [[piece.strip() for piece in label.split(mark)] for label in labels]
        compounds = [each for each in pieces if len(each) > 1 and all(each)]
        alone = set(given or labels)
        if any(set(each) <= alone for each in compounds):
            return marks + mark
        if not compounds or mark == " " or given:
            continue
        uses = Counter(piece for each in pieces for piece in set(each))
        shared = [uses[piece] > 1 for piece in {piece for each in compounds for piece in each}]
        example = quoted(min(mark.join(each) for each in compounds))
        # A piece such as the t of t-shirt appears nowhere else and is no class.
        lone_letter = any(len(piece) == 1 and uses[piece] == 1 for piece in uses.keys() - alone)
        if 2 * sum(shared) >= len(shared) and not lone_letter:
            notice(
                f"Labels such as {example} are read as several classes. "
                'Pass source.label_separator="" if each is one.'
            )
            return marks + mark
        notice(
            f"Labels such as {example} are read as one class. "
            f"Pass source.label_separator={mark} if they are several."
        )
    return marks


def _as_numbers(names: set[str]) -> list[str] | None:
    """Labels that are all numbers keep their values, even where some number is unused."""
    if not names or not all(re.fullmatch(r"0|[1-9][0-9]{0,8}", name) for name in names):
        return None
    largest = max(map(int, names))
    return list(map(str, range(largest + 1))) if largest < _LARGEST_CLASS_NUMBER else None
