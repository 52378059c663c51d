"""Finds the elements of a JSON array a chunk at a time, without parsing them."""

import json
import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

import numpy as np

from pipelines.core.errors import DataError, listed
from pipelines.core.protocols import Array, Indices
from pipelines.sources.text_scanning import mark_length
from pipelines.sources.toolkit.lines import Block, LineSpans, line_blocks

_HEAD_BYTES = 1 << 20
_MAX_RECORD_BYTES = 1 << 30
_KEY_BYTES = 1024
_BLANKS = b" \t\r\n\x1a"
_QUOTE, _BACKSLASH, _COMMA, _OPEN = b'"\\,['
_DEPTH_CHANGE = np.zeros(256, np.int8)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1
_KEY_BEFORE = re.compile(rb'[{,]\s*("(?:[^"\\]|\\.)*+")\s*:\s*\Z')
_KEY_OF_RECORDS = re.compile(rb'"([^"\\]{1,100})"\s*:\s*\[\s*[{\r\n]')
_OPENS_AN_OBJECT = re.compile(rb"\{(?:[^\r\n]*[\[{])?[ \t]*[\r\n]")


def json_blocks(chunks: Iterable[bytes], name: str, key: str | None) -> Iterator[Block]:
    """The elements of the array that the text is, or that it has under `key`. Else its lines."""
    rest = iter(chunks)
    head = _head(rest)
    text, whole = head[mark_length(head) :].lstrip(_BLANKS), chain([head], rest)
    if key is not None and not text.startswith(b"{"):
        raise DataError(
            f'{name} is no JSON object, so it has no key "{key}".\nLeave out source.records.'
        )
    if key is not None or _is_one_array(text):
        yield from _Elements(name, key).blocks(whole)
        return
    blocks = line_blocks(whole, name, skip_blank=True)
    flaw = _flaw(text, name)
    yield from (block._replace(flaw=flaw) for block in blocks)


def _head(chunks: Iterator[bytes]) -> bytes:
    """Enough to tell lines from an array. A pipe of lines does not wait for a second one."""
    head = b""
    for chunk in chunks:
        head += chunk
        text = head[mark_length(head) :].strip(_BLANKS)
        is_decided = b"\n" in text if text.startswith(b"[") else bool(text) and len(head) > 3
        if is_decided or len(head) >= _HEAD_BYTES:
            break
    return head


def _is_one_array(text: bytes) -> bool:
    """Not if its first line closes it and more lines follow."""
    if not text.startswith(b"["):
        return False
    line, _, rest = text.partition(b"\n")
    return not (rest.strip(_BLANKS) and (_Brackets().marks(line).depths == 0).any())


def _flaw(text: bytes, name: str) -> str:
    if not _OPENS_AN_OBJECT.match(text):
        return ""
    key = _KEY_OF_RECORDS.search(text)
    return (
        f"{name} holds a JSON object that goes over several lines, and neither an object on each "
        "line nor one array.\nIf the samples are an array within it, name that key, as in "
        f"source.records={key[1].decode(errors='replace') if key else 'data'}. If it holds none, "
        "give a glob that leaves it out. For a sample in each file, use the files source and "
        "the json decoder."
    )


class _Marks(NamedTuple):
    """The brackets and commas of a chunk that stand outside strings."""

    positions: Indices
    characters: Array
    depths: Indices
    """After each."""


class _Brackets:
    """Follows strings and nesting from one chunk to the next."""

    def __init__(self) -> None:
        self.depth, self._in_string, self._escapes_next = 0, False, False

    def marks(self, chunk: bytes) -> _Marks:
        text = np.frombuffer(chunk, np.uint8)
        folded = text | 0x20  # [ \ ] become { | }
        is_mark = (text == _QUOTE) | (text == _COMMA) | (folded - np.uint8(ord("{")) < 3)
        if self._escapes_next:
            is_mark[0] = False
        positions = np.flatnonzero(is_mark)
        characters = text[positions]
        is_quote = characters == _QUOTE
        escaped = _escaped(positions[characters == _BACKSLASH])
        self._escapes_next = bool(len(escaped) and escaped[-1] == len(text))
        escaped = escaped[: len(escaped) - self._escapes_next]
        is_quote[positions.searchsorted(escaped[text[escaped] == _QUOTE])] = False
        in_string = np.logical_xor.accumulate(is_quote) ^ self._in_string
        self._in_string = bool(in_string[-1]) if len(in_string) else self._in_string

        changes = _DEPTH_CHANGE[characters]
        kept = np.flatnonzero(~in_string & ((changes != 0) | (characters == _COMMA)))
        depths = self.depth + np.cumsum(changes[kept], dtype=np.int64)
        self.depth = int(depths[-1]) if len(depths) else self.depth
        return _Marks(positions[kept], characters[kept], depths)


def _escaped(backslashes: Indices) -> Indices:
    """The positions after each odd run of them."""
    firsts = np.flatnonzero(np.diff(backslashes, prepend=-2) > 1)
    lengths = np.diff(firsts, append=len(backslashes))
    after: Indices = (backslashes[firsts] + lengths)[lengths % 2 == 1]
    return after


class _Elements:
    """Goes through one text: up to the array, through it, and on to the end of the text."""

    def __init__(self, name: str, key: str | None) -> None:
        self._name, self._key = name, key
        self._depth = 1 if key is None else 2
        """Of the commas between the elements."""
        self._offset, self._count = 0, 0
        self._has_begun = self._has_ended = self._is_closed = False
        self._before, self._keys = b"", dict[str, None]()
        self._held, self._held_from = list[bytes](), 0
        """The start of an element that goes on in the next chunk, and its offset."""

    def blocks(self, chunks: Iterable[bytes]) -> Iterator[Block]:
        brackets = _Brackets()
        for chunk in filter(None, chunks):
            marks = brackets.marks(chunk)
            self._refuse_more_text(chunk, marks)
            start = 0 if self._has_begun else self._find_start(chunk, marks)
            if start is not None and not self._has_ended:
                yield from self._within(chunk, start, marks)
            self._offset += len(chunk)
        if not self._is_closed:
            raise DataError(
                f"{self._name} ends after {self._count:,} whole records, with a bracket or a quote "
                "still open.\nIt is cut short or damaged: copy it again."
            )
        if not self._has_begun:
            raise DataError(
                f'{self._name} has no array under the key "{self._key}".\n'
                f"Set source.records to one that has: {listed(self._keys) or 'there is none'}."
            )

    def _refuse_more_text(self, chunk: bytes, marks: _Marks) -> None:
        closings = marks.positions[marks.depths == 0]
        if self._is_closed or len(closings):
            end = 0 if self._is_closed else int(closings[0]) + 1
            if chunk[end:].strip(_BLANKS):
                raise DataError(
                    f"{self._name}: more text follows its JSON value, after byte "
                    f"{self._offset + end:,}.\nKeep one array in each file, or write one object "
                    "on each line."
                )
            self._is_closed = True

    def _find_start(self, chunk: bytes, marks: _Marks) -> int | None:
        """The position after the array's bracket, if this chunk has that."""
        text, is_opening = self._before + chunk, marks.characters == _OPEN
        for at in marks.positions[is_opening & (marks.depths == self._depth)].tolist():
            if self._key is None or self._key == self._key_before(text, len(self._before) + at):
                self._has_begun, self._held_from = True, self._offset + at + 1
                return int(at) + 1
        self._before = text[-_KEY_BYTES:]
        return None

    def _key_before(self, text: bytes, position: int) -> str | None:
        found = _KEY_BEFORE.search(text[max(0, position - _KEY_BYTES) : position])
        with suppress(ValueError):
            if found:
                key: str = json.loads(found[1])
                self._keys[key] = None
                return key
        return None

    def _within(self, chunk: bytes, start: int, marks: _Marks) -> Iterator[Block]:
        is_inside = marks.positions >= start
        is_between = (marks.depths == self._depth) & (marks.characters == _COMMA)
        cuts = marks.positions[is_inside & is_between]
        if len(ends := marks.positions[is_inside & (marks.depths < self._depth)]):
            cuts, self._has_ended = np.append(cuts[cuts < ends[0]], ends[0]), True
        self._held.append(chunk[start:])
        if not len(cuts):
            if self._offset - self._held_from > _MAX_RECORD_BYTES:
                raise DataError(
                    f"{self._name}, record {self._count} exceeds 1 GiB.\n"
                    "Look there for a bracket or a quote that is never closed."
                )
            return
        data, stops = b"".join(self._held), cuts + (self._offset - self._held_from)
        starts, used = np.append(0, stops[:-1] + 1), int(stops[-1]) + 1
        if self._has_ended and not data[starts[-1] : stops[-1]].strip(_BLANKS):
            starts, stops = starts[:-1], stops[:-1]  # an empty array, or a last comma
        spans = LineSpans(starts, stops, self._count + np.arange(len(stops)))
        yield Block(self._held_from, data, spans, "record")
        self._count += len(stops)
        self._held, self._held_from = [data[used:]], self._held_from + used
