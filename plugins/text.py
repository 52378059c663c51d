"""Plain text with a sample on each line, and parallel files paired line by line."""

import codecs
import io
from collections.abc import Iterator
from typing import IO, Any, Literal

import numpy as np

from pipelines import ConfigError, Context, DataError, Files, register

SUFFIXES = (".txt", ".text")
MARKS = (
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)


@register.source("text")
def text(
    context: Context,
    path: str | list[str] | None = None,
    fields: dict[str, str | list[str] | None] | None = None,
    root: str | None = None,
    pair_by: Literal["name", "order"] = "name",
    encoding: str | None = None,
    skip_blank: bool = False,
    unit: Literal["line", "file"] = "line",
) -> Any:
    """Lines of text files, or whole files, in the field `text`.

    ```yaml
    source: {type: text, fields: {en: train.en, hi: train.hi}}
    ```

    The index takes 24 bytes a line, and a line may have up to 1 GiB. A carriage return alone ends
    lines only in a file whose first MiB has no line feed.

    Args:
        path: A file, folder, glob or list of them, or `-` for standard input. In a folder it takes
            `.txt` and `.text`. They may be compressed.
        fields: In place of `path`, `{name: path}` for parallel files. They are paired line by line,
            and unequal numbers of lines are refused.
        root: The folder at which relative paths start.
        unit: `file` makes each file one sample, such as a book. Its line ends become line feeds.
        skip_blank: Leaves out blank lines. Not for parallel files.
        pair_by: `name` pairs the files whose wildcards matched the same text. `order` pairs them by
            position.
        encoding: By default UTF-8. A byte order mark wins.
    """
    named = {name: each for name, each in (fields or {}).items() if each is not None}
    if (path is None) == (not named):
        raise ConfigError(
            "The text source needs either source.path or source.fields, and not both.\n"
            "For parallel files, pass source.fields={en:train.en,hi:train.hi}."
        )
    if unit == "file" and (path is None or skip_blank):
        raise ConfigError("source.unit=file takes source.path.\nLeave out fields and skip_blank.")
    if path is not None:
        files = Files(context, path, SUFFIXES, root=root)
        if unit == "file":
            return files.records(whole_file, AsDocument(encoding), opened=True)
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


def whole_file(file: IO[bytes]) -> Iterator[tuple[int, int, None]]:
    yield 0, file.seek(0, io.SEEK_END), None


class AsDocument:
    work = "light"

    def __init__(self, encoding: str | None) -> None:
        try:
            self.encoding = codecs.lookup(encoding or "utf-8").name
        except LookupError:
            raise ConfigError(
                f'source.encoding is "{encoding}".\nGive one such as cp1252.'
            ) from None

    def __call__(self, data: bytes, note: None) -> dict[str, str]:
        encoding = next((name for mark, name in MARKS if data.startswith(mark)), self.encoding)
        try:
            text = data.decode(encoding)
        except UnicodeDecodeError as error:
            raise DataError(
                f"byte {error.start:,} is not {encoding}.\nSet source.encoding, or pass "
                "loader.on_error=skip."
            ) from None
        return {"text": text.replace("\r\n" if "\n" in text else "\r", "\n")}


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
