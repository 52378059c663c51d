"""All that a loader and its workers may ask of their fetcher."""

import sys
import threading
from collections import deque
from collections.abc import Hashable
from contextlib import suppress
from functools import partial

from pipelines.core.errors import ConfigError, DataError, printable
from pipelines.fetcher.catalog import Catalog
from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.downloads import Downloads, Part, entries_of, no_room
from pipelines.fetcher.failures import Replaced, answer_or_error, is_missing
from pipelines.fetcher.leases import Leases
from pipelines.fetcher.ledger import CacheEntry
from pipelines.fetcher.objects import LARGEST_REQUEST, FetcherSettings, Object, ObjectHead, Range
from pipelines.fetcher.reading import Reading
from pipelines.fetcher.requests import Requests
from pipelines.fetcher.schedule import Schedule

_SECONDS_BETWEEN_JOINS = 0.1
_MOST_HINTED_BYTES = 128 << 20
_LENT_FILES = 8
_ATTEMPTS_AT_ONE_VERSION = 8


class Service:
    def __init__(self, settings: FetcherSettings) -> None:
        self._told: set[str] = set()
        self._requests = Requests(settings, self._tell)
        self._cache = DiskCache(settings, self._tell)
        self._downloads = Downloads(self._requests, self._cache)
        self._schedule = Schedule(self._requests, self._cache, self._downloads, self._tell)
        self._reading = Reading(self._schedule, self._cache, self._requests.counts)
        self._hints: deque[tuple[Hashable, int]] = deque()
        self._lent: deque[CacheEntry] = deque()
        self._lock, self._closed, self._joins = threading.Lock(), threading.Event(), False
        self._looking_up: set[Hashable] = set()
        self._catalog = catalog = Catalog(self._requests)
        self.heads, self.is_folder = catalog.heads, catalog.is_folder
        self.trees, self.starting_with = catalog.trees, catalog.starting_with
        self.read, self.read_at_hand = self._reading.read, self._reading.at_hand
        self.locate, self.pieces_near = self._reading.locate, self._reading.pieces_near
        leases = Leases(self._cache, self._tell)
        self.lease, self.keep_piece = leases.lease, leases.keep_piece
        self.is_done = self._schedule.is_done
        self.counts = self._requests.counts.taken
        self.sign = self._requests.signed.update

    def cache_limit(self) -> int:
        return self._cache.limit

    def want(
        self, ticket: Hashable, ranges: list[Range], urls: list[str], samples: float, whole: bool
    ) -> None:
        """Keeps ranges, and files of unknown size, at hand until the ticket is released."""
        for of, start, stop in ranges:
            if stop - start == of.size:  # workers may not have seen the listing that told of it
                self._catalog.remember(of.url, ObjectHead(of.size, of.version))
        samples_a_range = 0 if urls else samples / max(1, len(ranges))
        if self._cache.has_spare_room:  # nothing is evicted, so what is there need not be held
            lacking = [each for each in ranges if not self._is_a_cached_file(*each)]
            self._requests.counts.add(cache_hits=samples_a_range * (len(ranges) - len(lacking)))
            ranges = lacking
        if ranges:
            self._schedule.want(ticket, ranges, samples_a_range * len(ranges), whole)
        if urls:
            self._looking_up.add(ticket)
            self._requests.threads.start(lambda: self._want_files(ticket, urls, samples))

    def _is_a_cached_file(self, of: Object, start: int, stop: int) -> bool:
        return stop - start == of.size <= LARGEST_REQUEST and self._cache.has_whole(of)

    def _want_files(self, ticket: Hashable, urls: list[str], samples: float) -> None:
        def want_one(url: str) -> None:
            with suppress(ConfigError, DataError):  # the read will say so
                of = Object(url, *self._catalog.head(url))
                with self._lock:
                    if ticket in self._looking_up:
                        self._schedule.want(ticket, [(of, 0, of.size)], samples / len(urls), False)

        self._requests.threads.each(want_one, urls, self._requests.width)

    def release(self, tickets: list[Hashable]) -> None:
        with self._lock:
            self._looking_up.difference_update(tickets)
        self._reading.unmap(self._schedule.release(tickets))

    def hint(self, ranges: list[Range]) -> None:
        """For what no plan foresees. It is kept at hand until newer hints need the room."""
        size, old = sum(stop - start for _, start, stop in ranges), []
        most = min(_MOST_HINTED_BYTES, self._cache.limit // 4 or _MOST_HINTED_BYTES)
        with self._lock:
            self._hints.append((ticket := object(), size))
            while len(self._hints) > 2 and (
                len(self._hints) > 64 or sum(each for _, each in self._hints) > most
            ):
                old.append(self._hints.popleft()[0])
        self._schedule.want(ticket, ranges, 0, whole=False)
        self.release(old)

    def peek(self, ranges: list[Range]) -> list[bytes | DataError]:
        """Just these bytes, which go into an index and so need not be kept."""
        peek_at = partial(answer_or_error, self._peek_at)
        return self._requests.threads.each(peek_at, ranges, self._requests.width)

    def _peek_at(self, each: Range) -> bytes:
        _, start, stop = each
        parts = self._downloads.in_memory(*each) if stop > start else []
        try:
            return b"".join(self._slice(part, start, stop) for part in parts)
        finally:
            self._cache.release(entries_of(parts))

    def _slice(self, part: Part, start: int, stop: int) -> bytes:
        if not isinstance(part.holder, CacheEntry):
            return part.holder
        with open(self._cache.path_of(part.holder), "rb") as file:
            file.seek(start - part.start)
            return file.read(stop - start)

    def local_paths(self, objects: list[Object], for_good: bool) -> list[str]:
        """Of whole copies. They stay while this fetcher lives, or else until some more are lent."""

        def path_of(of: Object) -> str:
            entry = self._downloads.whole(of)
            if entry is None and self._return_lent(0):
                entry = self._downloads.whole(of)
            if entry is None:
                raise no_room(of, "its reader takes only a local path")
            if not for_good:
                self._lent.append(entry)
                self._return_lent(_LENT_FILES)
            return self._cache.path_of(entry)

        largest = max((of.size for of in objects), default=0)
        width = self._requests.width if largest < LARGEST_REQUEST // 8 else 4
        return self._requests.threads.each(path_of, objects, width)

    def _return_lent(self, kept: int) -> bool:
        with self._lock:
            old = [self._lent.popleft() for _ in range(len(self._lent) - kept)]
        self._cache.release(old)
        return bool(old)

    def join_pieces(self) -> None:
        """From now on. For data that fits the cache, which is then read as local files are."""
        if not self._joins:
            self._joins = True
            self._requests.threads.start(self._join)

    def _join(self) -> None:
        while not self._closed.wait(_SECONDS_BETWEEN_JOINS):
            while self._schedule.is_idle and self._schedule.in_pieces:
                with self._schedule.lock:
                    of, _ = self._schedule.in_pieces.popitem()
                self._downloads.join(of)

    def download_to(self, url: str, path: str) -> bool:
        """Past the cache, and again if it is rewritten meanwhile. False if it does not exist."""
        for attempts_left in reversed(range(_ATTEMPTS_AT_ONE_VERSION)):
            try:
                of = Object(url, *self._requests.send(url, lambda client, url: client.head(url)))
                with open(path, "wb") as file:
                    file.writelines(self._downloads.chunks(of))
                break
            except DataError as error:
                if is_missing(error):
                    return False
                if not (attempts_left and isinstance(error.__cause__, Replaced)):
                    raise
        return True

    def upload(self, url: str, source: str | bytes) -> None:
        self._requests.send(url, lambda client, url: client.put(url, source), None)

    def delete(self, url: str) -> None:
        self._requests.send(url, lambda client, url: client.delete(url))

    def close(self) -> None:
        self._closed.set()
        self._schedule.close()
        self._cache.close()
        self._requests.threads.close()

    def _tell(self, message: str) -> None:
        if message not in self._told:
            self._told.add(message)
            print(printable(message), file=sys.stderr, flush=True)
