"""Plain text with a sample on each line, and parallel files paired line by line."""

from typing import Any, Literal

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

SUFFIXES = (".txt", ".text")


@register.source("text")
def text(
    context: Context,
    path: str | list[str] | None = None,
    fields: dict[str, str | list[str] | None] | None = None,
    root: str | None = None,
    pair_by: Literal["name", "order"] = "name",
    encoding: str | None = None,
    skip_blank: bool = False,
) -> Any:
    """A sample for each line of `path`, or of parallel `fields` such as train.en and train.hi."""
    named = {name: each for name, each in (fields or {}).items() if each is not None}
    if (path is None) == (not named):
        raise ConfigError(
            "The text source needs either source.path or source.fields, and not both.\n"
            "For parallel files, pass source.fields={en:train.en,hi:train.hi}."
        )
    if path is not None:
        files = Files(context, path, SUFFIXES, root=root)
        return files.lines(AsField("text"), encoding=encoding, skip_blank=skip_blank)
    if skip_blank:
        raise ConfigError("source.skip_blank would shift parallel lines.\nLeave it out.")
    return Parallel(Files.paired(context, named, SUFFIXES, root=root, pair_by=pair_by), encoding)


class AsField:
    work = "light"

    def __init__(self, name: str) -> None:
        self.name = name

    def __call__(self, line: str) -> dict[str, str]:
        return {self.name: line}


class Parallel:
    work = "light"

    def __init__(self, sides: dict[str, Files], encoding: str | None) -> None:
        self.sides = [
            files.lines(AsField(name), encoding=encoding) for name, files in sides.items()
        ]
        first = self.sides[0]
        self.file_sizes, self.locate = first.file_sizes, first.locate
        self.facts = first.facts | {
            name: sum(side.facts[name] for side in self.sides) for name in ("files", "bytes")
        }
        paths = [files.locations for files in sides.values()]
        for own, side in zip(paths, self.sides, strict=True):
            unequal = side.file_sizes != first.file_sizes
            if unequal.any():
                at = unequal.argmax()
                raise DataError(
                    f"{paths[0][at]} has {first.file_sizes[at]:,} lines, but its partner "
                    f"{own[at]} has {side.file_sizes[at]:,}.\n"
                    "Give parallel files the same number of lines, blank ones included."
                )

    def __len__(self) -> int:
        return len(self.sides[0])

    def read(self, indices: np.ndarray) -> dict[str, list[str]]:
        return {name: lines for side in self.sides for name, lines in side.read(indices).items()}

    def read_ahead(self, indices: np.ndarray) -> None:
        for side in self.sides:
            side.read_ahead(indices)

    def release_files(self) -> None:
        for side in self.sides:
            side.release_files()

    def fingerprint(self) -> list[str]:
        return sorted(side.fingerprint() for side in self.sides)
