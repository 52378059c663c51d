"""The ranges that are wanted or at hand, and the threads that fetch them, the most urgent first."""

import heapq
import threading
from bisect import bisect_right
from collections.abc import Hashable
from dataclasses import dataclass, field
from itertools import count

from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.downloads import Downloads, Part, entries_of, part_of
from pipelines.fetcher.objects import LARGEST_REQUEST, Object, Range
from pipelines.fetcher.requests import Requests

MOST_BYTES_IN_MEMORY = 384 << 20
_URGENT, _PLANNED = 0, 1


@dataclass(eq=False, slots=True)
class Span:
    """A range that one request can fetch. It lasts until the last ticket for it is released."""

    of: Object
    start: int
    stop: int
    is_awaited: bool
    """Whether a read has made it. Such a one is fetched even if memory is full."""
    tickets: int = 0
    is_taken: bool = False
    done: threading.Event = field(default_factory=threading.Event)
    parts: list[Part] | None = None
    """Once it is done: None if it has failed, or if there was no room."""
    error: BaseException | None = None
    bytes_in_memory: int = 0


class Schedule:
    """A ticket is any name under which ranges are wanted, and later released."""

    def __init__(self, requests: Requests, cache: DiskCache, downloads: Downloads) -> None:
        self._requests, self._cache, self._downloads = requests, cache, downloads
        self.lock = threading.Lock()
        self.spans: dict[Object, tuple[list[int], list[Span]]] = {}
        """For each object, their starts and themselves. They do not overlap."""
        self._tickets: dict[Hashable, list[Span]] = {}
        self._queue: list[tuple[int, int, Span]] = []
        self._arrivals, self._runners, self._in_memory = count(), 0, 0
        self.in_pieces: dict[Object, None] = {}
        """The objects of which the cache has got some part."""

    @property
    def is_idle(self) -> bool:
        return not self._runners

    def want(
        self, ticket: Hashable, ranges: list[Range], is_awaited: bool = False
    ) -> tuple[list[list[Span]], int]:
        """The spans that cover each range, and how many bytes of new ones the cache lacks."""
        new: list[Span] = []
        with self.lock:
            covers = [self._cover(*each, is_awaited, new) for each in ranges]
            spans = list({span: None for cover in covers for span in cover})
            self._tickets.setdefault(ticket, []).extend(spans)
            for span in spans:
                span.tickets += 1
        found = self._cache.find([(span.of, span.start, span.stop) for span in new]) if new else []
        lacking = [span for span, entries in zip(new, found, strict=True) if entries is None]
        for span, entries in zip(new, found, strict=True):
            if entries is not None:
                span.parts = list(map(part_of, entries))
                self._finish(span)
        with self.lock:
            for span in lacking:
                span.is_taken = False
            for span in spans if is_awaited else lacking:
                if not span.is_taken:
                    place = _URGENT if is_awaited else _PLANNED
                    heapq.heappush(self._queue, (place, next(self._arrivals), span))
            more = min(len(self._queue), self._requests.width - self._runners)
            self._runners += more
        for _ in range(more):
            self._requests.threads.start(self._run)
        return covers, sum(span.stop - span.start for span in lacking)

    def release(self, tickets: list[Hashable]) -> list[Span]:
        """Gives the spans that have ended."""
        with self.lock:
            spans = [span for ticket in tickets for span in self._tickets.pop(ticket, ())]
            for span in spans:
                span.tickets -= 1
            ended = [span for span in dict.fromkeys(spans) if not span.tickets]
            for span in ended:
                self._forget(span)
                span.is_taken = True
            finished = [span for span in ended if span.done.is_set()]
            self._in_memory -= sum(span.bytes_in_memory for span in finished)
        self._cache.release([entry for span in finished for entry in entries_of(span.parts or [])])
        return finished

    def forget(self, span: Span) -> None:
        """So that its range is fetched anew when it is next wanted."""
        with self.lock:
            self._forget(span)

    def close(self) -> None:
        self.release(list(self._tickets))

    def _forget(self, span: Span) -> None:
        starts, spans = self.spans.get(span.of, ([], []))
        at = bisect_right(starts, span.start) - 1
        if at >= 0 and spans[at] is span:
            del starts[at], spans[at]
            if not spans:
                del self.spans[span.of]

    def _cover(
        self, of: Object, start: int, stop: int, is_awaited: bool, new: list[Span]
    ) -> list[Span]:
        if start >= stop:
            return []
        starts, spans = self.spans.setdefault(of, ([], []))
        at, cover = bisect_right(starts, start), []
        if at and spans[at - 1].stop > start:
            at -= 1
        while start < stop:
            if at == len(spans) or starts[at] > start:
                end = min(stop, start + LARGEST_REQUEST, *starts[at : at + 1])
                new.append(Span(of, start, end, is_awaited, is_taken=True))
                starts.insert(at, start)
                spans.insert(at, new[-1])
            cover.append(spans[at])
            start, at = spans[at].stop, at + 1
        return cover

    def _run(self) -> None:
        while span := self._next():
            place = span.of, span.start, span.stop
            try:
                span.parts = self._downloads.kept(*place)
                has_memory = span.is_awaited or self._in_memory < MOST_BYTES_IN_MEMORY
                if span.parts is None and has_memory:
                    span.parts = self._downloads.in_memory(*place)
            except Exception as error:
                span.error = error
            self._finish(span)

    def _next(self) -> Span | None:
        with self.lock:
            while self._queue:
                span = heapq.heappop(self._queue)[-1]
                if not span.is_taken:
                    span.is_taken = True
                    return span
            self._runners -= 1
        return None

    def _finish(self, span: Span) -> None:
        parts = span.parts or []
        entries = entries_of(parts)
        with self.lock:
            if is_wanted := bool(span.tickets):
                span.bytes_in_memory = sum(len(p.holder) for p in parts if type(p.holder) is bytes)
                self._in_memory += span.bytes_in_memory
            if span.parts is None:
                self._forget(span)
            if any(entry.stop - entry.start < span.of.size for entry in entries):
                self.in_pieces[span.of] = None
            span.done.set()
        if not is_wanted:
            self._cache.release(entries)
