"""The names that data sets give their splits."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

SPELLINGS = (
    ("train", "training"),
    ("val", "valid", "validation", "dev", "eval"),
    ("test", "testing"),
)

SPLIT_WORDS = [word for group in SPELLINGS for word in group]
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_JUDGED_NAMES = 512


class SplitInName(NamedTuple):
    split: str
    """In its first spelling."""
    pattern: str
    """The name with a star in place of the split."""


def is_split(name: str) -> bool:
    return any(name.lower() in group for group in SPELLINGS)


def spellings_of(split: str) -> tuple[str, ...]:
    return next((group for group in SPELLINGS if split.lower() in group), (split.lower(),))


def usual_spelling(split: str) -> str:
    return spellings_of(split)[0]


def split_in(name: str) -> SplitInName | None:
    """The split that is a word of the name, as in `seg_train`, `val2017` or `testA`."""
    for word in _WORD.finditer(name):
        if is_split(word[0]):
            pattern = f"{name[: word.start()]}*{name[word.end() :]}"
            return SplitInName(usual_spelling(word[0]), pattern)
    return None


def split_of_path(relative: str) -> str | None:
    """The split that a file's name carries, or else one of its folders is called."""
    *folders, name = relative.split(os.sep)
    if found := split_in(name):
        return found.split
    return next(map(usual_spelling, filter(is_split, folders)), None)


def mixed_splits(paths: Sequence[str], folder: str) -> list[str]:
    """The splits that the files under a folder carry, if several do. A sample is judged."""
    start = len(os.path.join(folder, ""))
    sample = [*paths[:: len(paths) // _JUDGED_NAMES + 1], *paths[-1:]]
    carried = [split for path in sample if (split := split_of_path(path[start:]))]
    # A photo of a train and one of a test tube are no splits.
    if len(set(carried)) < 2 or len(carried) < 0.75 * len(sample):
        return []
    return sorted(set(carried))
