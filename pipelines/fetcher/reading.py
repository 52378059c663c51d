"""Answers reads from what the schedule has at hand, and waits for the rest."""

import mmap
import time
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import contextmanager

from pipelines.core.errors import DataError
from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.downloads import Part, entries_of, part_of
from pipelines.fetcher.ledger import CacheEntry
from pipelines.fetcher.objects import InFile, Object, Piece, Range, Ranges
from pipelines.fetcher.requests import Counts
from pipelines.fetcher.schedule import Schedule, WantedSpan
from pipelines.system.descriptors import most_descriptors

# A reader takes longer pieces from the cache itself, which spares two copies.
_LONGEST_SENT = 32 << 10
_SENT_TO_A_FILE = 1 << 20
_MOST_MAPPED_FILES = 2048
_ATTEMPTS = 20


class Reading:
    def __init__(self, schedule: Schedule, cache: DiskCache, counts: Counts) -> None:
        self._schedule, self._cache, self._counts = schedule, cache, counts
        self._mapped: dict[str, mmap.mmap] = {}
        """A system call for each short row would hand the GIL to the threads that fetch."""
        self._most_mapped = min(_MOST_MAPPED_FILES, most_descriptors() // 4)

    def at_hand(self, ranges: Ranges) -> list[bytes | list[Piece] | None]:
        """The bytes or the pieces of each range that lies within one finished span."""
        objects, numbers, starts, stops = ranges
        with self._schedule.lock:
            tables = [self._schedule.spans.get(of, ([0], [None])) for of in objects]
            spans = [
                tables[number][1][bisect_right(tables[number][0], start) - 1]
                for number, start in zip(numbers, starts, strict=True)
            ]
        found: list[bytes | list[Piece] | None] = []
        for span, start, stop in zip(spans, starts, stops, strict=True):
            if not (span and span.parts and span.start <= start <= stop <= span.stop):
                found.append(b"" if start == stop else None)
            elif len(span.parts) == 1 and stop - start <= _LONGEST_SENT:
                found.append(self._bytes(span.parts[0], start, stop))
            else:
                found.append(self._pieces([span], start, stop, as_bytes=False))
        return found

    def pieces_near(self, ranges: Ranges, least: int) -> dict[tuple[Object, int], InFile]:
        """The files of `least` bytes or more that are at hand for the starts of the ranges.

        With them come those that were booked at the same time, since they are needed next.
        """
        places = zip(ranges.numbers, ranges.starts, strict=True)
        spans = (self._schedule.span_at(ranges.objects[at], start) for at, start in places)
        long = [span for span in spans if span and span.parts and span.stop - span.start >= least]
        return {
            (span.of, part.start): self._whole_piece(part)[1]
            for span in self._schedule.booked_with(long)
            for part in span.parts or ()
            if part.stop - part.start >= least and isinstance(part.holder, CacheEntry)
        }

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
        raise _keeps_vanishing(ranges[lacking[0]][0])

    def locate(self, of: Object, start: int, reach: int, as_bytes: bool) -> tuple[int, Piece]:
        """A piece that holds the byte at `start`, and where it begins.

        If that byte is neither there nor on its way, all up to `reach` is fetched.
        """
        for _ in range(_ATTEMPTS):
            is_wanted = bool(self._schedule.span_at(of, start))
            if not is_wanted and (entries := self._cache.find(of, start, start + 1)):
                self._cache.release(entries)
                self._counts.add(cache_hits=1)
                if not as_bytes:
                    return self._whole_piece(part_of(entries[0]))
            with self._fetched([(of, start, start + 1 if is_wanted else reach)], []) as covers:
                span = covers[0][0]
                for part in (each for each in span.parts or () if each.start <= start < each.stop):
                    if isinstance(part.holder, CacheEntry) and not as_bytes:
                        return self._whole_piece(part)
                    if data := self._bytes(part, start, min(part.stop, start + _SENT_TO_A_FILE)):
                        return start, data
                self._schedule.forget(span)
        raise _keeps_vanishing(of)

    def unmap(self, spans: list[WantedSpan]) -> None:
        """A mapped file would keep its room on the disk after it has been evicted."""
        for span in spans:
            for entry in entries_of(span.parts or []):
                self._mapped.pop(entry.name, None)

    @contextmanager
    def _fetched(
        self, ranges: list[Range], around: list[Range]
    ) -> Iterator[list[list[WantedSpan]]]:
        ticket, began = object(), time.monotonic()
        try:
            covers = self._schedule.want_now(ticket, around + ranges)[len(around) :]
            spans = [span for cover in covers for span in cover]
            if all(span.is_awaited and span.was_cached for span in spans):  # no plan has counted it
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
            self.unmap(self._schedule.release([ticket]))

    def _pieces(
        self, cover: list[WantedSpan], start: int, stop: int, as_bytes: bool
    ) -> list[Piece] | None:
        pieces: list[Piece] = []
        for span in cover:
            for part in span.parts or ():
                last = min(stop, part.stop, span.stop)
                if not part.start <= start < last:
                    continue
                if (
                    isinstance(part.holder, CacheEntry)
                    and last - start > _LONGEST_SENT
                    and not as_bytes
                ):
                    path = self._cache.path_of(part.holder)
                    pieces.append(InFile(path, start - part.start, last - start))
                elif data := self._bytes(part, start, last):
                    pieces.append(data)
                else:
                    break
                start = last
            if start < min(stop, span.stop):  # it had no room, or has been evicted or cleared
                self._schedule.forget(span)
                return None
        return pieces

    def _whole_piece(self, part: Part) -> tuple[int, InFile]:
        assert isinstance(part.holder, CacheEntry)
        return part.start, InFile(self._cache.path_of(part.holder), 0, part.stop - part.start)

    def _bytes(self, part: Part, start: int, stop: int) -> bytes | None:
        first, _, holder = part
        if isinstance(holder, bytes):
            return holder[start - first : stop - first]
        mapped = self._mapped.get(holder.name) or self._map(holder)
        return mapped[start - first : stop - first] if mapped else None

    def _map(self, entry: CacheEntry) -> mmap.mmap | None:
        try:
            with open(self._cache.path_of(entry), "rb", buffering=0) as file:
                mapped = mmap.mmap(file.fileno(), entry.stop - entry.start, access=mmap.ACCESS_READ)
        except (OSError, ValueError):
            return None
        if len(self._mapped) >= self._most_mapped:
            self._mapped = {}
        self._mapped[entry.name] = mapped
        return mapped


def _keeps_vanishing(of: Object) -> DataError:
    return DataError(
        f"{of.url} is removed from the cache each time that it has been fetched.\n"
        "Stop what keeps clearing the cache folder, or pass storage.cache_gb=0."
    )
