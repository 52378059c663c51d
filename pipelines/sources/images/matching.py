"""Finds the picture that a table's cell, a label file or a mask refers to."""

import os
import unicodedata
from collections.abc import Container, Iterator, Sequence

from pipelines.core.errors import DataError, quoted
from pipelines.sources.split_names import split_in
from pipelines.storage.listing import Listing
from pipelines.storage.pairing import nearest_name

_SEVERAL = -1


class Matcher:
    """A picture answers to its path within its folder or to its name, with or without a suffix."""

    def __init__(self, paths: list[str], folder: str) -> None:
        self.paths = paths
        skipped = len(os.path.join(folder, ""))
        relative = [_normal(path[skipped:].replace(os.sep, "/")) for path in paths]
        self._numbers: dict[str, int] = {}
        for names in ([os.path.basename(name) for name in relative], relative):  # a path wins
            numbers: dict[str, int] = {}
            for number, name in enumerate(names):
                for key in {name, os.path.splitext(name)[0]}:
                    numbers[key] = _SEVERAL if key in numbers else number
            self._numbers |= numbers

    def knows(self, name: str) -> bool:
        return any(key in self._numbers for key in _tails(name))

    def find(self, name: str, place: str) -> int | None:
        number = next((self._numbers[key] for key in _tails(name) if key in self._numbers), None)
        if number == _SEVERAL:
            raise DataError(
                f"{place}: {quoted(name)} fits more than one image.\n"
                "Add its folder and suffix, or rename the images."
            )
        return number

    def find_all(self, names: Sequence[str], place: str) -> list[int | None]:
        """The name test/1.png stands for train/1.png only if nothing else does."""
        numbers = [self.find(name, place) for name in names]
        foreign = {
            at
            for at, number in enumerate(numbers)
            if number is not None and _differ_in_split(names[at], self.paths[number])
        }
        if not foreign:
            return numbers
        taken = {number for at, number in enumerate(numbers) if at not in foreign}
        return [None if at in foreign and n in taken else n for at, n in enumerate(numbers)]

    def partners(self, paths: list[str], folder: str) -> dict[int, str]:
        """The label file or mask of each picture that has one."""
        found: dict[int, str] = {}
        names = [os.path.splitext(os.path.relpath(path, folder))[0] for path in paths]
        for path, number in zip(paths, self.find_all(names, folder), strict=True):
            if number in found:
                raise DataError(
                    f"{found[number]} and {path} both belong to {self.paths[number]}.\n"
                    "Pair them with the files source, whose globs say which is meant."
                )
            if number is not None:
                found[number] = path
        return found

    def without(self, found: Container[int]) -> list[int]:
        return [number for number in range(len(self.paths)) if number not in found]

    def unpaired(self, numbers: list[int], what: str, names: Sequence[str], fix: str) -> DataError:
        """For pictures that lack a partner. `names` are those that were on offer."""
        path = self.paths[numbers[0]]
        more = f" Nor have {len(numbers) - 1:,} more images." if len(numbers) > 1 else ""
        spare = [name for name in names if not self.knows(os.path.splitext(name)[0])]
        return DataError(f"{path} has no {what}.{more}{nearest(path, spare or names)}\n{fix}")


def nearest(name: str, others: Sequence[str]) -> str:
    """A sentence that follows another."""
    if not others:
        return ""
    return " " + nearest_name(_stem(name), Listing(list(others), list(map(_stem, others))))


def _stem(path: str) -> str:
    return os.path.splitext(os.path.basename(path))[0]


def _differ_in_split(name: str, path: str) -> bool:
    """Judged by the innermost folders that differ."""
    if "/" not in name and "\\" not in name:
        return False
    said, own = (each.replace("\\", "/").split("/")[-2::-1] for each in (name, path))
    for one, other in zip(said, own, strict=False):
        if one != other:
            first, second = split_in(one), split_in(other)
            return bool(first and second and first.split != second.split)
    return False


def _tails(name: str) -> Iterator[str]:
    """The name, then the name without each of its leading folders."""
    parts = _normal(name.strip().replace("\\", "/")).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _normal(name: str) -> str:
    # macOS stores Korean and accented names decomposed, and tables hold them composed.
    return name if name.isascii() else unicodedata.normalize("NFC", name)
