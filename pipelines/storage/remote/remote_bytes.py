"""The bytes of remote objects: from the cache's files where they are there, else by the fetcher."""

import os
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import accumulate, count
from typing import Any

import numpy as np

from pipelines.core.errors import DataError
from pipelines.fetcher.objects import LARGEST_REQUEST, InFile, Object, Piece, Range, Ranges
from pipelines.storage.remote.links import Links
from pipelines.storage.remote.ranges import merged
from pipelines.system.descriptors import open_for_reading, read_into

_GROUPS_AHEAD, _FILES_A_GROUP = 8, 64
_TICKETS = count()


def new_ticket() -> tuple[int, int]:
    return os.getpid(), next(_TICKETS)


def url_of(each: Range) -> str:
    return each[0].url


class RemoteBytes:
    def __init__(self, links: Links) -> None:
        self.links = links
        self._folder = os.path.join(links.settings.folder, "")
        self._passes: list[_StreamedPass] = []

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_passes": []}

    def path_of_whole(self, of: Object) -> str:
        """Where the cache has all of it, if it does."""
        return self._folder + of.file_name(0, of.size) if self.links.has_cache else ""

    def read(self, ranges: Ranges) -> list[bytes]:
        return [
            pieces if isinstance(pieces, bytes) else self._joined(ranges.at(position), pieces)
            for position, pieces in enumerate(self._pieces(ranges))
        ]

    def read_one(self, of: Object, start: int, stop: int) -> bytes:
        return self.read(Ranges([of], [0], [start], [stop]))[0]

    def read_into(self, out: memoryview, ranges: Ranges) -> None:
        """One after the other."""
        found, at = self._pieces(ranges), 0
        if set(map(type, found)) == {bytes}:
            out[:] = b"".join(found)  # type: ignore[arg-type]
            return
        for position, pieces in enumerate(found):
            _, start, stop = each = ranges.at(position)
            row, at = out[at : at + stop - start], at + stop - start
            self._fill(row, each, [pieces] if isinstance(pieces, bytes) else pieces)

    def peek(self, ranges: list[Range]) -> list[bytes | DataError]:
        return self.links.each("peek", ranges, url_of)

    def hint(self, ranges: list[Range]) -> None:
        for link, positions in self.links.grouped(ranges, url_of).items():
            link.call("hint", [ranges[at] for at in positions])

    def note_read(self, of: Object, offset: int) -> None:
        if self._passes:
            self._passes[-1].reach(of, offset)

    @contextmanager
    def streaming(self, objects: list[Object]) -> Iterator[None]:
        self._passes.append(own := _StreamedPass(self.links, objects))
        try:
            yield
        finally:
            self._passes.remove(own)
            own.keep_only(range(0))

    def _pieces(self, ranges: Ranges) -> list[bytes | list[Piece]]:
        if not ranges.numbers:
            return []
        self.note_read(*ranges.at(0)[:2])
        # What is another fetcher's is not at hand there.
        found = self.links.of(ranges.objects[0].url).call("read_at_hand", ranges)
        if None in found:
            lacking = [at for at, pieces in enumerate(found) if pieces is None]
            for at, pieces in zip(lacking, self._fetch(list(map(ranges.at, lacking))), strict=True):
                found[at] = pieces
        return list(found)

    def _fetch(self, ranges: list[Range], as_bytes: bool = False) -> list[Any]:
        found: list[Any] = [None] * len(ranges)
        for link, positions in self.links.grouped(ranges, url_of).items():
            own = [ranges[at] for at in positions]
            answers = link.call("read", own, worth_a_request(own), as_bytes)
            for at, answer in zip(positions, answers, strict=True):
                found[at] = answer
        return found

    def _joined(self, each: Range, pieces: list[Piece]) -> bytes:
        out = bytearray(each[2] - each[1])
        self._fill(memoryview(out), each, pieces)
        return bytes(out)

    def _fill(self, out: memoryview, each: Range, pieces: list[Piece]) -> None:
        at = 0
        for piece in pieces:
            if isinstance(piece, bytes):
                out[at : at + len(piece)] = piece
                at += len(piece)
            elif _copy(piece, out[at : at + piece.length]):
                at += piece.length
            else:  # it has just been evicted or cleared
                out[:] = b"".join(self._fetch([each], as_bytes=True)[0])
                return


def worth_a_request(ranges: list[Range]) -> list[Range]:
    numbers = {of: at for at, of in enumerate(dict.fromkeys(of for of, _, _ in ranges))}
    objects = list(numbers)
    table = np.array([(numbers[of], start, stop) for of, start, stop in ranges], np.int64)
    sizes = np.array([of.size for of in objects], np.int64)
    rows = merged(sizes, *table.reshape(-1, 3).T).tolist()
    return [(objects[number], start, stop) for number, start, stop in rows]


def _copy(piece: InFile, out: memoryview) -> bool:
    try:
        descriptor = open_for_reading(piece.path)
    except FileNotFoundError:
        return False
    try:
        done = 0
        while done < len(out) and (
            more := read_into(descriptor, [out[done:]], piece.offset + done)
        ):
            done += more
        return done == len(out)
    finally:
        os.close(descriptor)


class _StreamedPass:
    """Has what comes next fetched, while objects are read from start to end one after another."""

    def __init__(self, links: Links, objects: list[Object]) -> None:
        self._links, self._objects, self._reached = links, objects, -1
        # They lie on a line that is cut into groups. A small file counts for more than its size.
        lengths = (max(of.size, LARGEST_REQUEST // _FILES_A_GROUP) for of in objects)
        self._starts = [0, *accumulate(lengths)]
        self._start_of = dict(zip(objects, self._starts, strict=False))
        self._tickets: dict[int, tuple[int, int]] = {}

    def reach(self, of: Object, offset: int) -> None:
        if of not in self._start_of:
            return
        group = (self._start_of[of] + offset - offset % LARGEST_REQUEST) // LARGEST_REQUEST
        if group != self._reached:
            self._reached, coming = group, range(group, group + _GROUPS_AHEAD)
            self.keep_only(range(group - 1, coming.stop))
            for number in (each for each in coming if each not in self._tickets):
                ticket, ranges = self._tickets.setdefault(number, new_ticket()), self._group(number)
                for link, positions in self._links.grouped(ranges, url_of).items():
                    link.call("want", ticket, [ranges[at] for at in positions], [], 0, False)

    def _group(self, number: int) -> list[Range]:
        """The requests that begin within it."""
        first, ranges = number * LARGEST_REQUEST, []
        last = min(bisect_left(self._starts, first + LARGEST_REQUEST), len(self._objects))
        for at in range(bisect_right(self._starts, first) - 1, last):
            of = self._objects[at]
            start = -(-max(0, first - self._starts[at]) // LARGEST_REQUEST) * LARGEST_REQUEST
            if start < of.size:
                ranges.append((of, start, min(start + LARGEST_REQUEST, of.size)))
        return ranges

    def keep_only(self, groups: range) -> None:
        ended = [self._tickets.pop(each) for each in list(self._tickets) if each not in groups]
        for link in self._links.in_use if ended else ():
            link.call_if_running("release", ended)
