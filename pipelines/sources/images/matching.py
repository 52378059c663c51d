"""Finds the picture that a table's cell, a label file or a mask refers to."""

import os
import unicodedata
from collections.abc import Iterator

from pipelines.core.errors import DataError, quoted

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
                f"{place}: {quoted(name)} fits more than one picture.\n"
                "Add its folder and suffix, or rename the pictures."
            )
        return number

    def partners(self, paths: list[str], folder: str) -> dict[int, str]:
        """The label file or mask of each picture that has one."""
        found: dict[int, str] = {}
        for path in paths:
            number = self.find(os.path.splitext(os.path.relpath(path, folder))[0], path)
            if number in found:
                raise DataError(
                    f"{found[number]} and {path} both belong to {self.paths[number]}.\n"
                    "Remove one of them."
                )
            if number is not None:
                found[number] = path
        return found


def _tails(name: str) -> Iterator[str]:
    """The name, then the name without each of its leading folders."""
    parts = _normal(name.strip().replace("\\", "/")).split("/")
    return ("/".join(parts[start:]) for start in range(len(parts)))


def _normal(name: str) -> str:
    # macOS stores Korean and accented names decomposed, and tables hold them composed.
    return name if name.isascii() else unicodedata.normalize("NFC", name)
