"""Answers reads from what the schedule has at hand, and waits for the rest."""

import threading
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager
from io import FileIO

from pipelines.core.errors import DataError
from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.downloads import Part, entries_of
from pipelines.fetcher.ledger import Entry
from pipelines.fetcher.objects import InFile, Object, Piece, Range
from pipelines.fetcher.requests import Counts
from pipelines.fetcher.schedule import Schedule, Span
from pipelines.system.descriptors import most_descriptors, read_at

# A reader takes longer pieces from the cache itself, which spares two copies.
_LONGEST_SENT = 32 << 10
_MOST_OPEN_FILES = 1024
_ATTEMPTS = 20


class Reading:
    def __init__(self, schedule: Schedule, cache: DiskCache, counts: Counts) -> None:
        self._schedule, self._cache, self._counts = schedule, cache, counts
        self._open: dict[str, FileIO] = {}
        self._most_open = min(_MOST_OPEN_FILES, most_descriptors() // 4)
        self._lock = threading.Lock()

    def read(self, ranges: list[Range], around: list[Range], as_bytes: bool) -> list[list[Piece]]:
        """The pieces of each range. `around` are the same bytes, merged into fewer ranges."""
        found: list[list[Piece]] = [[] for _ in ranges]
        lacking = list(range(len(ranges)))
        for _ in range(_ATTEMPTS):
            with self._fetched([ranges[at] for at in lacking], around) as covers:
                for at, cover in zip(lacking, covers, strict=True):
                    found[at] = self._pieces(cover, *ranges[at][1:], as_bytes) or []
            if not (lacking := [at for at in lacking if not found[at]]):
                return found
            around = []
        raise _keeps_vanishing(ranges[lacking[0]][0])

    def locate(self, of: Object, start: int, reach: int, as_bytes: bool) -> tuple[int, Piece]:
        """The piece that holds a byte, and where it starts. Up to `reach` is fetched if need be."""
        for _ in range(_ATTEMPTS):
            with self._schedule.lock:
                is_wanted = self._span_at(of, start) is not None
            if not (is_wanted or as_bytes) and (
                entries := self._cache.find([(of, start, start + 1)])[0]
            ):
                self._cache.release(entries)
                self._counts.add(cache_hits=1)
                return entries[0].start, self._in_file(
                    entries[0], entries[0].start, entries[0].stop
                )
            with self._fetched([(of, start, start + 1 if is_wanted else reach)], []) as (
                (span, *_),
            ):
                for part in span.parts or ():
                    if part.start <= start < part.stop:
                        first, last = (
                            max(part.start, start - 4096),
                            min(part.stop, start + (1 << 20)),
                        )
                        if isinstance(part.holder, Entry) and not as_bytes:
                            return part.start, self._in_file(part.holder, part.start, part.stop)
                        if (data := self._bytes(part, first, last)) is not None:
                            return first, data
                self._schedule.forget(span)
        raise _keeps_vanishing(of)

    def close_files_of(self, spans: list[Span]) -> None:
        """An open file would keep its room on the disk after it has been evicted."""
        with self._lock:
            for span in spans:
                for entry in entries_of(span.parts or []):
                    if file := self._open.pop(entry.name, None):
                        file.close()

    @contextmanager
    def _fetched(self, ranges: list[Range], around: list[Range]) -> Iterator[list[list[Span]]]:
        ticket, began = object(), time.monotonic()
        try:
            covers, lacking = self._schedule.want(ticket, around + ranges, is_awaited=True)
            covers = covers[len(around) :]
            spans = [span for cover in covers for span in cover]
            if not lacking and all(span.tickets == 1 for span in spans):  # no plan has counted them
                self._counts.add(cache_hits=len(ranges))
            for span in spans:
                if not span.done.is_set():
                    span.done.wait()
                    self._counts.add(store_waiting_seconds=(now := time.monotonic()) - began)
                    began = now
                if span.error:
                    raise span.error
            yield covers
        finally:
            self.close_files_of(self._schedule.release([ticket]))

    def _span_at(self, of: Object, offset: int) -> Span | None:
        if (own := self._schedule.spans.get(of)) and (at := bisect_right(own[0], offset)):
            span = own[1][at - 1]
            return span if offset < span.stop else None
        return None

    def at_hand(self, ranges: list[Range]) -> list[bytes | list[Piece] | None]:
        """The bytes or the pieces of each range that lies within one finished span."""
        with self._schedule.lock:
            spans = [self._span_at(of, start) for of, start, _ in ranges]
        found: list[bytes | list[Piece] | None] = []
        for span, (_, start, stop) in zip(spans, ranges, strict=True):
            if span is None or span.stop < stop or not span.parts:
                found.append(b"" if start == stop else None)
            elif len(span.parts) == 1 and stop - start <= _LONGEST_SENT:
                found.append(self._bytes(span.parts[0], start, stop))
            else:
                found.append(self._pieces([span], start, stop, as_bytes=False))
        return found

    def _pieces(
        self, cover: list[Span], start: int, stop: int, as_bytes: bool
    ) -> list[Piece] | None:
        pieces: list[Piece] = []
        for span in cover:
            for part in span.parts or ():
                last = min(stop, part.stop, span.stop)
                if part.start <= start < last:
                    piece: Piece | None
                    is_long = last - start > _LONGEST_SENT and not as_bytes
                    if isinstance(part.holder, Entry) and is_long:
                        piece = self._in_file(part.holder, start, last)
                    elif (piece := self._bytes(part, start, last)) is None:
                        break
                    pieces.append(piece)
                    start = last
            if start < min(stop, span.stop):  # it had no room, or has been evicted or cleared
                self._schedule.forget(span)
                return None
        return pieces

    def _in_file(self, entry: Entry, start: int, stop: int) -> InFile:
        return InFile(self._cache.path_of(entry), start - entry.start, stop - start)

    def _bytes(self, part: Part, start: int, stop: int) -> bytes | None:
        entry, offset = part.holder, start - part.start
        if not isinstance(entry, Entry):
            return entry[offset : stop - part.start]
        try:
            with self._lock:
                if (file := self._open.get(entry.name)) is None:
                    if len(self._open) >= self._most_open:
                        self._open.pop(next(iter(self._open))).close()
                    file = self._open[entry.name] = FileIO(self._cache.path_of(entry))
                data = read_at(file.fileno(), stop - start, offset)
        except OSError:
            return None
        return data if len(data) == stop - start else None


def _keeps_vanishing(of: Object) -> DataError:
    return DataError(
        f"{of.url} is removed from the cache each time that it has been fetched.\n"
        "Stop what keeps clearing the cache folder, or pass storage.cache_gb=0."
    )
