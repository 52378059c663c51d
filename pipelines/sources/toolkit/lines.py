"""Samples that are lines or other pieces of text, in files or in a pipe."""

import reprlib
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import Columns, Indices, Sample, optional
from pipelines.sources.numbering import Numbering
from pipelines.sources.text_scanning import (
    ScannedFile,
    index_text,
    line_ends,
    looks_like_utf16,
    mark_length,
)
from pipelines.sources.toolkit.parsing import Parsed, Spans, placed
from pipelines.storage.file_set import FileSet
from pipelines.storage.pipes import Pipe
from pipelines.storage.text import SET_THE_ENCODING, as_utf8

_INDEX_VERSION = 2
_CHUNK_BYTES = 1 << 20
_MAX_LINE_BYTES = 1 << 30
_SPACE = ord(" ")


Split = partial[Iterator["Block"]]
"""Cuts a text, given its chunks and its name. Its keywords are its options."""


class Lines(Parsed):
    def __init__(
        self,
        files: FileSet,
        parse: Callable[[str], Sample],
        facts: dict[str, Any],
        encoding: str | None,
        split: Split,
        max_unpacked_gb: float,
        context: Context,
    ) -> None:
        text, encodings = as_utf8(files, encoding, max_unpacked_gb, context)

        def scan(file: ScannedFile, out: IO[bytes]) -> tuple[int, str, str]:
            chunks = (file.read(at, _CHUNK_BYTES) for at in range(0, file.size, _CHUNK_BYTES))
            count, unit, flaw = 0, "line", ""
            for block in split(chunks, file.path):
                starts, stops, numbers = block.lines
                out.write(np.stack([block.offset + starts, block.offset + stops, numbers], 1).data)
                count, unit, flaw = count + len(numbers), block.unit, block.flaw
                file.count_up_to(block.offset + len(block.data))
            return count, unit, flaw

        self._index = index_text(
            files,
            text,
            scan,
            context,
            kind="lines",
            version=_INDEX_VERSION,
            options=ascii(split.keywords).encode(),
        )
        """The start, stop and number of each line."""
        facts = {**facts, "encoding": " and ".join(sorted(set(encodings)))}
        counts, self._units, flaws = zip(*self._index.facts, strict=True)
        if flaw := next(filter(None, flaws), None):
            if not context.skips_bad_samples or all(flaws):
                raise DataError(flaw)
            context.doubt(flaw)
        super().__init__(files, text, Numbering(np.array(counts)), parse, facts)

    def _spans(self, indices: Indices) -> Spans:
        starts, stops, _ = self._index.values.reshape(-1, 3).take(indices, axis=0).T
        return Spans(starts, stops, [None] * len(indices))

    def _sample(self, data: bytes, note: Any) -> Sample:
        sample: Sample = self.function(_decoded(data))
        return sample

    def _all_at_once(self, records: list[bytes]) -> Columns | None:
        if not (records and (parse_batch := optional(self.function, "parse_batch"))):
            return None
        try:
            columns: Columns | None = parse_batch(records)
        except Exception:  # one by one, the bad line is found and named
            return None
        if columns is None or _has_length(columns, len(records)):
            return columns
        raise ConfigError(
            f"parse_batch returned {reprlib.repr(columns)} for {len(records)} lines.\n"
            "Return None, or a dict from field to an array or a list with an item for each line."
        )

    def release_files(self) -> None:
        super().release_files()
        self._index.release_files()

    def locate(self, index: int) -> str:
        number, _ = self._numbering.locate_one(index)
        unit = self._units[number]
        return f"{self._files.paths[number]}, {unit} {self._index.values[3 * index + 2]}"


class PipedLines:
    piped = True

    def __init__(self, pipe: Pipe, parse: Callable[[str], Sample], split: Split) -> None:
        self._pipe, self._parse, self._split = pipe, parse, split

    def __iter__(self) -> Iterator[Sample | DataError]:
        for block in self._split(self._pipe.chunks(), self._pipe.name):
            if block.flaw:
                raise DataError(block.flaw)
            for start, stop, line in np.stack(block.lines, axis=1).tolist():
                try:
                    yield self._parse(_decoded(block.data[start:stop]))
                except Exception as error:
                    fault = placed(error, f"{self._pipe.name}, {block.unit} {line}")
                    if not isinstance(fault, DataError):
                        raise fault from None
                    yield fault


def _has_length(columns: object, length: int) -> bool:
    values = columns.values() if isinstance(columns, dict) else [None]
    return all(isinstance(each, list | np.ndarray) and len(each) == length for each in values)


def _decoded(line: bytes) -> str:
    try:
        return line.decode()
    except UnicodeDecodeError:
        raise DataError(f"this is not UTF-8 text.\n{SET_THE_ENCODING}") from None


class LineSpans(NamedTuple):
    starts: Indices
    stops: Indices
    """Before the line ending."""
    numbers: Indices


class Block(NamedTuple):
    offset: int
    data: bytes
    lines: LineSpans
    """Within `data`."""
    unit: str = "line"
    """What messages call each."""
    flaw: str = ""
    """Why the text as a whole is unlikely to hold samples."""


def line_blocks(chunks: Iterable[bytes], name: str, skip_blank: bool) -> Iterator[Block]:
    """A carriage return alone ends lines only in a text that starts with no line feed at all.

    Elsewhere it is part of its line, as it is in many a parallel corpus.
    """
    newline, offset, line = b"\n", 0, 1
    held: list[bytes] = []
    held_bytes, has_feed, has_return = 0, False, False
    for chunk in chain(filter(None, chunks), [b""]):
        held.append(chunk)
        held_bytes += len(chunk)
        if offset == 0 and not has_feed:
            has_feed = b"\n" in chunk
            is_decided = not has_feed and (held_bytes >= _CHUNK_BYTES or not chunk)
            # One at the very end may yet be followed by a line feed.
            if is_decided and (has_return or chunk.find(b"\r", 0, -1) >= 0):
                newline = b"\r"
            has_return = has_return or b"\r" in chunk
        if chunk and newline not in chunk:
            if held_bytes > _MAX_LINE_BYTES:
                raise DataError(f"{name}, line {line} exceeds 1 GiB.\nCheck that it is text.")
            continue
        data = b"".join(held)
        if offset == 0 and b"\0" in data[:2]:
            raise looks_like_utf16(f"{name}, line 1")
        first = mark_length(data) if offset == 0 else 0
        if not chunk and data[first:] and not data.endswith(newline):
            data += newline
        length = data.rfind(newline) + 1
        lines = _lines_of(data, first, length, newline, line)
        line += len(lines.numbers)
        yield Block(offset, data[:length], _without_blank(lines, data) if skip_blank else lines)
        offset, held, held_bytes = offset + length, [data[length:]], len(data) - length


def _lines_of(data: bytes, first: int, length: int, newline: bytes, line: int) -> LineSpans:
    breaks, stops = line_ends(np.frombuffer(data, np.uint8, length), ord(newline))
    starts = np.append(first, breaks + 1)[:-1]
    return LineSpans(starts, stops, line + np.arange(len(stops)))


def _without_blank(lines: LineSpans, data: bytes) -> LineSpans:
    is_kept = np.frombuffer(data, np.uint8)[lines.starts] > _SPACE
    for at in np.flatnonzero(~is_kept).tolist():
        is_kept[at] = bool(data[lines.starts[at] : lines.stops[at]].strip(b" \t\r\x1a"))
    return LineSpans(*(each[is_kept] for each in lines))
