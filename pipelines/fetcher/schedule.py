"""The ranges that are wanted or at hand, and the threads that fetch them, the most urgent first."""

import heapq
import threading
from bisect import bisect_right
from collections import deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from itertools import count

from pipelines.fetcher.disk_cache import Claim, DiskCache
from pipelines.fetcher.downloads import Downloads, Part, entries_of, part_of
from pipelines.fetcher.objects import LARGEST_REQUEST, Object, Range
from pipelines.fetcher.requests import Requests

MOST_BYTES_IN_MEMORY = 640 << 20
_URGENT, _PLANNED = 0, 1
_MOST_BOOKED_WITH = 128
_NO_ROOM_AHEAD = (
    "What is being read side by side fits neither the cache nor memory, so some rows take a "
    "request each, which is slow.\nRaise storage.cache_gb."
)


@dataclass(eq=False, slots=True)
class WantedSpan:
    """A range for one request, or a whole object. It lasts until its last ticket is released."""

    of: Object
    start: int
    stop: int
    is_awaited: bool
    """Whether a read has made it. Such a one is fetched even if memory is full."""
    tickets: int = 0
    last_ticket: Hashable = None
    claim: Claim | None = None
    is_ready_to_run: bool = False
    was_cached: bool = False
    done: threading.Event = field(default_factory=threading.Event)
    parts: list[Part] | None = None
    """Once it is done: None if it has failed, or if there was no room."""
    error: BaseException | None = None
    bytes_in_memory: int = 0

    @property
    def is_whole(self) -> bool:
        return self.stop - self.start > LARGEST_REQUEST


class Schedule:
    """A ticket is any name under which ranges are wanted, and later released."""

    def __init__(
        self,
        requests: Requests,
        cache: DiskCache,
        downloads: Downloads,
        tell: Callable[[str], None],
    ) -> None:
        self._requests, self._cache, self._downloads, self._tell = requests, cache, downloads, tell
        self.lock = threading.Lock()
        self.spans: dict[Object, tuple[list[int], list[WantedSpan]]] = {}
        """For each object, their starts and themselves. They do not overlap."""
        self._tickets: dict[Hashable, list[WantedSpan]] = {}
        self._queue: list[tuple[int, int, WantedSpan]] = []
        self._unclaimed: deque[tuple[list[WantedSpan], float, int]] = deque()
        self._arrivals, self._runners, self._in_memory = count(), 0, 0
        self.in_pieces: dict[Object, None] = {}
        """The objects of which the cache has got some part."""

    @property
    def is_idle(self) -> bool:
        return not self._runners

    def want(self, ticket: Hashable, ranges: list[Range], samples: float, whole: bool) -> None:
        """For later. `samples` need these ranges. With `whole`, a whole object is one span."""
        with self.lock:
            _, new = self._book(ticket, ranges, is_awaited=False, whole=whole)
            total = sum(stop - start for _, start, stop in ranges)
            self._unclaimed.append((new, samples, total))
            self._runners += (is_first := len(self._unclaimed) == 1)
        if is_first:
            self._requests.threads.start(self._claim_in_turn)

    def want_now(self, ticket: Hashable, ranges: list[Range]) -> list[list[WantedSpan]]:
        """The spans that cover each range."""
        with self.lock:
            covers, new = self._book(ticket, ranges, is_awaited=True, whole=False)
        self._claim(new)
        self._enqueue([span for cover in covers for span in cover], _URGENT)
        return covers

    def _book(
        self, ticket: Hashable, ranges: list[Range], is_awaited: bool, whole: bool
    ) -> tuple[list[list[WantedSpan]], list[WantedSpan]]:
        """The cover of each range, and which of those spans are new."""
        new: list[WantedSpan] = []
        for of, start, stop in ranges if whole else ():
            if stop - start == of.size > LARGEST_REQUEST:
                new.append(WantedSpan(of, 0, of.size, is_awaited))
                self.spans[of] = [0], new[-1:]
        covers = [self._cover(*each, is_awaited, new) for each in ranges]
        spans = list({span: None for cover in covers for span in cover})
        self._tickets.setdefault(ticket, []).extend(spans)
        for span in spans:
            span.tickets, span.last_ticket = span.tickets + 1, ticket
        return covers, new

    def _claim_in_turn(self) -> None:
        """A transaction for each booking, which the training loop does not wait for."""
        while True:
            spans, samples, total = self._unclaimed[0]
            self._claim(spans)
            lacking = sum(span.stop - span.start for span in spans if not span.was_cached)
            self._requests.counts.add(cache_hits=samples * (1 - lacking / max(1, total)))
            self._enqueue(spans, _PLANNED)
            with self.lock:
                self._unclaimed.popleft()
                if not self._unclaimed:
                    self._runners -= 1
                    return

    def _claim(self, spans: list[WantedSpan]) -> None:
        """A whole object is claimed only when its turn comes, since another rank may be sooner."""
        short = [span for span in spans if not span.is_whole]
        claims = self._cache.claim([(s.of, s.start, s.stop) for s in short]) if short else []
        for span, claim in zip(short, claims, strict=True):
            span.claim = claim
            if claim and self._cache.is_ready(claim):
                span.parts, span.was_cached = list(map(part_of, claim.others)), True
                self._finish(span)
        with self.lock:
            for span in spans:
                span.is_ready_to_run = not span.was_cached

    def _enqueue(self, spans: list[WantedSpan], place: int) -> None:
        with self.lock:
            for span in spans:
                if span.is_ready_to_run:
                    heapq.heappush(self._queue, (place, next(self._arrivals), span))
            more = max(0, min(len(self._queue), self._requests.width + 1 - self._runners))
            self._runners += more
        for _ in range(more):
            self._requests.threads.start(self._run)

    def release(self, tickets: list[Hashable]) -> list[WantedSpan]:
        """Gives the spans that have ended."""
        with self.lock:
            spans = [span for ticket in tickets for span in self._tickets.pop(ticket, ())]
            for span in spans:
                span.tickets -= 1
            ended = [span for span in dict.fromkeys(spans) if not span.tickets]
            for span in ended:
                self._forget(span)
            finished = [span for span in ended if span.done.is_set()]
            self._in_memory -= sum(span.bytes_in_memory for span in finished)
        self._cache.release([entry for span in finished for entry in entries_of(span.parts or [])])
        return finished

    def is_done(self, ticket: Hashable) -> bool:
        with self.lock:
            return all(span.done.is_set() for span in self._tickets.get(ticket, ()))

    def span_at(self, of: Object, offset: int) -> WantedSpan | None:
        with self.lock:
            starts, spans = self.spans.get(of, ([], []))
            at = bisect_right(starts, offset)
            return spans[at - 1] if at and offset < spans[at - 1].stop else None

    def booked_with(self, spans: list[WantedSpan]) -> set[WantedSpan]:
        """These, and the others of their tickets unless they are very many."""
        with self.lock:
            groups = [self._tickets.get(each, []) for each in {s.last_ticket for s in spans}]
            return set(spans).union(*(each for each in groups if len(each) <= _MOST_BOOKED_WITH))

    def forget(self, span: WantedSpan) -> None:
        """So that its range is fetched anew when it is next wanted."""
        with self.lock:
            self._forget(span)

    def close(self) -> None:
        self.release(list(self._tickets))

    def _forget(self, span: WantedSpan) -> None:
        starts, spans = self.spans.get(span.of, ([], []))
        at = bisect_right(starts, span.start) - 1
        if at >= 0 and spans[at] is span:
            del starts[at], spans[at]
            if not spans:
                del self.spans[span.of]

    def _cover(
        self, of: Object, start: int, stop: int, is_awaited: bool, new: list[WantedSpan]
    ) -> list[WantedSpan]:
        if start >= stop:
            return []
        starts, spans = self.spans.setdefault(of, ([], []))
        at, cover = bisect_right(starts, start), []
        if at and spans[at - 1].stop > start:
            at -= 1
        while start < stop:
            if at == len(spans) or starts[at] > start:
                end = min(stop, start + LARGEST_REQUEST, *starts[at : at + 1])
                new.append(WantedSpan(of, start, end, is_awaited))
                starts.insert(at, start)
                spans.insert(at, new[-1])
            cover.append(spans[at])
            start, at = spans[at].stop, at + 1
        return cover

    def _run(self) -> None:
        while span := self._next():
            try:
                span.parts = self._fetch(span)
            except Exception as error:
                span.error = error
            self._finish(span)

    def _fetch(self, span: WantedSpan) -> list[Part] | None:
        place = span.of, span.start, span.stop
        if not span.tickets:  # the pass has ended
            self._cache.give_up([span.claim] if span.claim else [])
            return None
        if span.is_whole:
            entry = self._downloads.whole(span.of)
            return [part_of(entry)] if entry else None
        if span.claim:
            return self._downloads.kept(*place, span.claim)
        with self.lock:
            if has_room := span.is_awaited or self._in_memory < MOST_BYTES_IN_MEMORY:
                span.bytes_in_memory = span.stop - span.start
                self._in_memory += span.bytes_in_memory
        if not has_room:
            self._tell(_NO_ROOM_AHEAD)
            return None
        return self._downloads.in_memory(*place)

    def _next(self) -> WantedSpan | None:
        with self.lock:
            while self._queue:
                span = heapq.heappop(self._queue)[-1]
                if span.is_ready_to_run:
                    span.is_ready_to_run = False
                    return span
            self._runners -= 1
        return None

    def _finish(self, span: WantedSpan) -> None:
        parts = span.parts or []
        entries = entries_of(parts)
        with self.lock:
            self._in_memory -= span.bytes_in_memory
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
