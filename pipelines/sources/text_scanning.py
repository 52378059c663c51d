"""What the scanners of lines and of tables share."""

import codecs
from collections.abc import Callable
from typing import IO, Any

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.core.progress import Bar, bar
from pipelines.core.protocols import Array, Indices
from pipelines.core.retrying import retried
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import Index, cached_index
from pipelines.storage.file_set import FileSet

_RETURN = ord("\r")


class ScannedFile:
    """One file of UTF-8 text while it is indexed. Messages call it `path`."""

    def __init__(self, text: FileSet, number: int, path: str, counter: Bar) -> None:
        self._reader, self._number, self._counter = text.reader, number, counter
        self.path, self.size = path, text.sizes.item(number)
        self._counted = 0

    def read(self, offset: int, length: int) -> bytes:
        return retried(self._reader.read, self._number, offset, length)

    def count_up_to(self, offset: int) -> None:
        """Moves the progress bar, which a second scan of the same bytes leaves where it is."""
        offset = min(offset, self.size)
        if offset > self._counted:
            self._counter.update(offset - self._counted)
            self._counted = offset


def index_text(
    files: FileSet,
    text: FileSet,
    scan: Callable[[ScannedFile, IO[bytes]], Any],
    context: Context,
    *,
    kind: str,
    version: int,
    options: bytes,
) -> Index:
    """What `scan` writes for each of `text`, the UTF-8 form of `files`. It returns their facts."""

    def build(out: IO[bytes]) -> list[Any]:
        facts, total, shown = [], int(text.sizes.sum()), context.progress
        with (
            bar("Indexing", unit="B", total=total, shown=shown, any_rank=True) as counter,
            text.reader.streaming(range(len(text))),
        ):
            for number in range(len(text)):
                file = ScannedFile(text, number, files.paths[number], counter)
                facts.append(scan(file, out))
                file.count_up_to(file.size)
        return facts

    path = entry_path(context.cache_dir, "index", kind, text.name + options)
    return cached_index(
        path, f"{version} {text.signature}", build, mapped=True, shared=text.store.shared
    )


def line_ends(text: Array, newline: int) -> tuple[Indices, Indices]:
    """Where each line has its `newline`, and where it stops before any carriage returns.

    The text must end in a `newline`.
    """
    breaks = np.flatnonzero(text == newline)
    stops = breaks.copy()
    if newline != _RETURN:
        # At the first byte, index -1 finds the final line feed and so ends this.
        stops -= text[stops - 1] == _RETURN
        if len(several := np.flatnonzero(text[stops - 1] == _RETURN)):
            is_return = text == _RETURN
            runs = np.flatnonzero(is_return & ~np.roll(is_return, 1))
            stops[several] = runs[runs.searchsorted(stops[several]) - 1]
    return breaks, stops


def mark_length(top: bytes) -> int:
    """The bytes of the byte order mark that a file starts with."""
    return len(codecs.BOM_UTF8) if top.startswith(codecs.BOM_UTF8) else 0


def looks_like_utf16(place: str) -> DataError:
    return DataError(
        f"{place}: this is not UTF-8 text.\n"
        "If it is UTF-16 without a byte order mark, pass source.encoding=utf-16-le."
    )
