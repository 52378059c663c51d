"""Brings a range or a whole object into the cache, or else into memory."""

import threading
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from pipelines.core.errors import ConfigError
from pipelines.fetcher.clients.client import Client
from pipelines.fetcher.disk_cache import Claim, DiskCache
from pipelines.fetcher.failures import Failed, NoRanges, replaced
from pipelines.fetcher.ledger import CacheEntry
from pipelines.fetcher.objects import LARGEST_REQUEST, Object
from pipelines.fetcher.requests import Requests

_MOST_BYTES_IN_FLIGHT = 192 << 20
_SHORT_BYTES = 512 << 10
_PIECES_AHEAD = 8
_ATTEMPTS = 3
_LARGEST_WHOLE_IN_MEMORY = 256 << 20


class Part(NamedTuple):
    """Bytes of an object, in an entry of the cache or in memory."""

    start: int
    stop: int
    holder: CacheEntry | bytes


def entries_of(parts: list[Part]) -> list[CacheEntry]:
    return [part.holder for part in parts if isinstance(part.holder, CacheEntry)]


def part_of(entry: CacheEntry) -> Part:
    return Part(entry.start, entry.stop, entry)


class Downloads:
    """The entries that it gives out are held, for the caller to release."""

    def __init__(self, requests: Requests, cache: DiskCache) -> None:
        self._requests, self._cache = requests, cache
        self._room = _Room()
        self._unranged: tuple[Object, bytes] | None = None
        self._unranged_lock = threading.Lock()

    def kept(self, wanted: Object, start: int, stop: int, claim: Claim) -> list[Part]:
        """Parts that cover a range, sorted by their starts."""
        (others, own), parts = claim, []
        try:
            if own and not self._requests.client(wanted.url).has_ranges:
                raise NoRanges
            for entry in own:
                with self._room.taken(entry.stop - entry.start):
                    data = self._requests.download(wanted, entry.start, entry.stop)
                    is_kept = self._cache.write(entry, [data])
                parts.append(Part(entry.start, entry.stop, entry if is_kept else bytes(data)))
            for entry in others:
                overlap = max(start, entry.start), min(stop, entry.stop)
                is_there = self._cache.wait_for(entry)
                parts += [part_of(entry)] if is_there else self.in_memory(wanted, *overlap)
        except BaseException as error:
            self._cache.give_up([claim])
            if not isinstance(error, NoRanges):
                raise
            return [self._unranged_part(wanted, start, stop)]
        used = entries_of(parts)
        self._cache.release([entry for entry in own + others if entry not in used])
        return sorted(parts, key=lambda part: part.start)

    def in_memory(self, wanted: Object, start: int, stop: int) -> list[Part]:
        try:
            with self._room.taken(stop - start):
                if not self._requests.client(wanted.url).has_ranges:
                    raise NoRanges
                return [Part(start, stop, bytes(self._requests.download(wanted, start, stop)))]
        except NoRanges:
            return [self._unranged_part(wanted, start, stop)]

    def whole(self, wanted: Object) -> CacheEntry | None:
        """One file with all of an object. None if the cache has no room for it."""
        with self._room.taken(min(wanted.size, _PIECES_AHEAD * LARGEST_REQUEST)):
            return self._whole(wanted)

    def _whole(self, wanted: Object) -> CacheEntry | None:
        for _ in range(_ATTEMPTS):
            pieces = self._cache.find(wanted, 0, wanted.size)
            try:
                if not (claimed := self._cache.claim_whole(wanted, may_evict=True)):
                    self._cache.release(pieces)
                    pieces, claimed = [], self._cache.claim_whole(wanted, may_evict=True)
                if claimed is None or self._fill(wanted, *claimed, pieces):
                    return claimed and claimed[0]
            finally:
                self._cache.release(pieces)
        return None

    def join(self, wanted: Object) -> None:
        """Makes one file of the pieces of an object, if all are there and that evicts nothing."""
        pieces = self._cache.find(wanted, 0, wanted.size)
        claimed = len(pieces) > 1 and self._cache.claim_whole(wanted, may_evict=False)
        if claimed and self._fill(wanted, *claimed, pieces):
            self._cache.release([claimed[0]])
        self._cache.release(pieces)

    def _fill(
        self, wanted: Object, entry: CacheEntry, is_own: bool, pieces: list[CacheEntry]
    ) -> bool:
        """An entry that could not be filled is released."""
        is_filled = False
        try:
            if not is_own:
                is_filled = self._cache.wait_for(entry)
            elif is_filled := self._write_whole(wanted, entry, pieces):
                self._cache.drop_pieces_of(wanted)
            return is_filled
        finally:
            if not is_filled:
                self._cache.release([entry])

    def _write_whole(self, wanted: Object, entry: CacheEntry, pieces: list[CacheEntry]) -> bool:
        def stream(client: Client, url: str) -> bool:
            return self._cache.write(entry, self._streamed(wanted, client, url))

        try:
            if pieces:
                return self._cache.write(entry, self._read(pieces))
            if self._requests.client(wanted.url).has_ranges:
                with suppress(NoRanges):
                    return self._cache.write(entry, self.chunks(wanted))
            return self._requests.send(wanted.url, stream, None)
        finally:
            self._cache.abandon(entry)

    def chunks(self, wanted: Object) -> Iterator[bytes]:
        """All of an object, with a few requests at a time."""

        def download(start: int) -> bytes:
            return self._requests.download(wanted, start, min(start + LARGEST_REQUEST, wanted.size))

        starts = range(0, wanted.size, LARGEST_REQUEST)
        return self._requests.threads.map(download, starts, _PIECES_AHEAD)

    def _read(self, pieces: list[CacheEntry]) -> Iterator[bytes]:
        reached = 0
        for piece in pieces:
            with open(self._cache.path_of(piece), "rb") as file:
                file.seek(reached - piece.start)
                if len(data := file.read()) != piece.stop - reached:
                    raise FileNotFoundError
            yield data
            reached = piece.stop

    def _streamed(self, wanted: Object, client: Client, url: str) -> Iterator[bytes]:
        (head, chunks), length = client.stream(url), 0
        if head.version != wanted.version or head.size not in (wanted.size, -1):
            raise replaced(wanted.url)
        for chunk in chunks:
            self._requests.counts.add(bytes_fetched=len(chunk))
            if (length := length + len(chunk)) > wanted.size:
                raise replaced(wanted.url)
            yield chunk
        if length < wanted.size:
            raise Failed(None, "the answer was cut short")

    def _unranged_part(self, wanted: Object, start: int, stop: int) -> Part:
        def stream(client: Client, url: str) -> bytes:
            return b"".join(self._streamed(wanted, client, url))

        self._requests.client(wanted.url).has_ranges = False
        if entry := self.whole(wanted):
            return part_of(entry)
        if wanted.size > _LARGEST_WHOLE_IN_MEMORY:
            raise no_room(wanted, "its server sends no ranges")
        with self._unranged_lock:
            if not self._unranged or self._unranged[0] != wanted:
                self._unranged = wanted, self._requests.send(wanted.url, stream, None)
            return Part(start, stop, self._unranged[1][start:stop])


class _Room:
    """Limits the bytes that are on their way. Those who wait get their turns in order."""

    def __init__(self) -> None:
        self._free, self._lock = _MOST_BYTES_IN_FLIGHT, threading.Lock()
        self._waiting: deque[tuple[int, threading.Event]] = deque()

    @contextmanager
    def taken(self, length: int) -> Iterator[None]:
        """A short request is likely to be awaited, and never waits."""
        if length <= _SHORT_BYTES:
            yield
            return
        turn = threading.Event()
        with self._lock:
            self._waiting.append((length, turn))
        self._give(0)
        turn.wait()
        try:
            yield
        finally:
            self._give(length)

    def _give(self, length: int) -> None:
        with self._lock:
            self._free += length
            while self._waiting and self._free > 0:
                wanted, turn = self._waiting.popleft()
                self._free -= wanted
                turn.set()


def no_room(wanted: Object, reason: str) -> ConfigError:
    return ConfigError(
        f"{wanted.url} ({wanted.size / 1e9:.3g} GB) must lie in the cache as a whole, since "
        f"{reason}, and there is no room for it.\n"
        "Raise storage.cache_gb, or copy the files to a disk."
    )
