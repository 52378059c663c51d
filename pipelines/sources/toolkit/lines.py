"""Samples that are lines of text, in files or in a pipe."""

import codecs
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.progress import bar
from pipelines.core.protocols import Context, Indices, Sample
from pipelines.core.retrying import retried
from pipelines.sources.numbering import Numbering
from pipelines.sources.toolkit.parsing import Parsed, placed
from pipelines.storage.cache.indexes import cached_index, entry_path
from pipelines.storage.file_set import Files
from pipelines.storage.pipes import Pipe
from pipelines.storage.text import as_utf8

_INDEX_VERSION = 1
_CHUNK_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 30
_RETURN, _SPACE = ord("\r"), ord(" ")


class Lines(Parsed):
    def __init__(
        self,
        files: Files,
        parse: Callable[[str], Sample],
        facts: dict[str, Any],
        encoding: str | None,
        skip_blank: bool,
        max_unpacked_gb: float,
        context: Context,
    ) -> None:
        text, encodings = as_utf8(files, encoding, max_unpacked_gb, context)

        def build(out: IO[bytes]) -> list[int]:
            counts, total = [0] * len(text), int(text.sizes.sum())
            with bar("Indexing", unit="B", total=total, shown=context.progress, any_rank=True) as b:
                for number, size in enumerate(text.sizes.tolist()):
                    read = partial(retried, text.read, number)
                    chunks = (read(at, _CHUNK_BYTES) for at in range(0, size, _CHUNK_BYTES))
                    for block in _blocks(chunks, skip_blank, files.paths[number]):
                        out.write((block.lines + np.array([block.offset, block.offset, 0])).data)
                        counts[number] += len(block.lines)
                        b.update(len(block.data))
                b.update(total - b.n)
            return counts

        identity = text.paths.buffer + bytes([skip_blank])
        path = entry_path(context.cache_dir, "index", "lines", identity)
        self._index = cached_index(path, f"{_INDEX_VERSION} {text.signature}", build)
        facts = {**facts, "encoding": " and ".join(sorted(set(encodings)))}
        super().__init__(files, text, Numbering(np.array(self._index.facts)), parse, facts)

    def _spans(self, indices: Indices) -> tuple[Indices, list[Any]]:
        return self._index.values.reshape(-1, 3)[indices, :2], [None] * len(indices)

    def _sample(self, data: bytes, note: Any) -> Sample:
        return self.parse(_decoded(data))

    def locate(self, index: int) -> str:
        files, _ = self._numbering.locate(np.array([index]))
        return f"{self._files.paths[files[0]]}, line {self._index.values[3 * index + 2]}"


class PipedLines:
    piped = True

    def __init__(self, pipe: Pipe, parse: Callable[[str], Sample], skip_blank: bool) -> None:
        self._pipe, self._parse, self._skip_blank = pipe, parse, skip_blank

    def __iter__(self) -> Iterator[Sample | DataError]:
        for block in _blocks(self._pipe.chunks(), self._skip_blank, self._pipe.name):
            for start, stop, line in block.lines.tolist():
                try:
                    yield self._parse(_decoded(block.data[start:stop]))
                except Exception as error:
                    fault = placed(error, f"{self._pipe.name}, line {line}")
                    if not isinstance(fault, DataError):
                        raise fault from None
                    yield fault


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        raise DataError(
            "this is not UTF-8 text.\n"
            "Set source.encoding to the file's encoding, such as cp949, cp1252 or utf-16-le."
        ) from None


class _Block(NamedTuple):
    offset: int
    data: bytes
    lines: Indices
    """The start and stop in `data`, without the line ending, and the number of each line."""


def _blocks(chunks: Iterable[bytes], skip_blank: bool, name: str) -> Iterator[_Block]:
    """A carriage return alone ends lines only in a text that starts with no line feed at all.

    Elsewhere it is part of its line, as it is in many a parallel corpus.
    """
    newline, offset, line = b"\n", 0, 1
    held: list[bytes] = []
    held_bytes = 0
    for chunk in chain(filter(None, chunks), [b""]):
        held.append(chunk)
        held_bytes += len(chunk)
        is_long = held_bytes >= _CHUNK_BYTES
        if offset == 0 and (is_long or not chunk) and not any(b"\n" in each for each in held):
            newline = b"\r" if any(b"\r" in each[:-1] for each in held) else newline
        if chunk and newline not in chunk:
            if held_bytes > _MAX_LINE_BYTES:
                raise DataError(f"{name}, line {line} exceeds 1 GiB.\nCheck that it is text.")
            continue
        data = b"".join(held)
        if offset == 0 and b"\0" in data[:2]:
            raise DataError(
                f"{name}, line 1: this is not UTF-8 text.\n"
                "If it is UTF-16 without a byte order mark, pass source.encoding=utf-16-le."
            )
        first = len(codecs.BOM_UTF8) if offset == 0 and data.startswith(codecs.BOM_UTF8) else 0
        if not chunk and data[first:] and not data.endswith(newline):
            data += newline
        length = data.rfind(newline) + 1
        lines = _lines_of(data, first, length, newline, line)
        line += len(lines)
        yield _Block(offset, data[:length], _without_blank(lines, data) if skip_blank else lines)
        offset, held, held_bytes = offset + length, [data[length:]], len(data) - length


def _lines_of(data: bytes, first: int, length: int, newline: bytes, line: int) -> Indices:
    text = np.frombuffer(data, np.uint8, length)
    stops = np.flatnonzero(text == ord(newline))
    starts = np.append(first, stops + 1)[:-1]
    while len(returns := np.flatnonzero((stops > starts) & (text[stops - 1] == _RETURN))):
        stops[returns] -= 1
    return np.stack([starts, stops, line + np.arange(len(stops))], axis=1)


def _without_blank(lines: Indices, data: bytes) -> Indices:
    doubtful = np.frombuffer(data, np.uint8)[lines[:, 0]] <= _SPACE
    for at in np.flatnonzero(doubtful).tolist():
        doubtful[at] = not data[lines[at, 0] : lines[at, 1]].strip(b" \t\r\x1a")
    kept: Indices = lines[~doubtful]
    return kept
