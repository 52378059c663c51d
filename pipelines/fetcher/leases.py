"""Holds the decoded pieces of row groups in the cache, for as long as batches keep using them.

Time is counted in samples and in bytes. Nobody has to give a lease back, so a worker may die with
one.
"""

import threading
from collections import OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field

from pipelines.fetcher.disk_cache import DiskCache
from pipelines.fetcher.ledger import CacheEntry
from pipelines.fetcher.objects import GroupWish, InFile, Leased, Object

# Every lane has its turn several times, also if many workers are making batches.
_LEAST_SAMPLES, _BATCHES = 1024, 16
# In a mix, a block may have a few rows of a group, far apart. The lanes' blocks hold this much.
_MOST_BYTES_OF_GRACE, _SHARE_OF_GRACE = 512 << 20, 1 / 8
_LOSSES_WORTH_TELLING = 8


class _DecodedPiece(Object):
    @property
    def key(self) -> str:
        """Without its size, which only its maker knows."""
        return Object(self.url, 0, 0).key


@dataclass
class _Lease:
    renewed: int = 0
    bytes_then: int = 0
    entries: dict[int, CacheEntry] = field(default_factory=dict)
    sizes: dict[int, int] = field(default_factory=dict)
    """Of the pieces that were made, kept or not."""
    had_no_room: bool = False


class Leases:
    def __init__(self, cache: DiskCache, tell: Callable[[str], None]) -> None:
        self._cache, self._tell, self._lock = cache, tell, threading.Lock()
        self._leases: OrderedDict[str, _Lease] = OrderedDict()
        """The one that was renewed last is at the end."""
        self._now, self._term, self._losses = 0, _LEAST_SAMPLES, 0
        self._bytes = 0
        """Of all the pieces that have been made or found."""

    def lease(self, wishes: list[GroupWish], samples: int) -> Leased:
        with self._lock:
            self._now += samples
            if samples:
                self._term = max(_LEAST_SAMPLES, _BATCHES * samples)
            places = list(map(self._places, wishes))
            while self._has_run_out(next(iter(self._leases.values()))):
                self._empty(self._leases.popitem(last=False)[1])
            return Leased(places, self._now, self._term)

    def _is_idle(self, lease: _Lease) -> bool:
        return lease.renewed < self._now - self._term

    def _has_run_out(self, lease: _Lease) -> bool:
        grace = min(_MOST_BYTES_OF_GRACE, _SHARE_OF_GRACE * self._cache.limit)
        return self._is_idle(lease) and self._bytes - lease.bytes_then >= grace

    def keep_piece(self, name: str, number: int, data: bytes) -> None:
        """If there is no room, the leases that were used longest ago give up theirs."""
        piece = _DecodedPiece(f"{name}/{number}", len(data), 0)
        with self._lock:
            self._bytes += len(data)
            (own := self._renewed(name)).sizes[number] = len(data)
            while not (claimed := self._cache.claim_whole(piece, may_evict=True)):
                held = (each for each in self._leases.values() if each.entries)
                (oldest := next(held, own)).had_no_room = True
                self._empty(oldest)
                if oldest is own:
                    return
        entry, is_own = claimed
        is_there = self._cache.write(entry, [data]) if is_own else self._cache.wait_for(entry)
        with self._lock:
            if is_there and self._leases.get(name) is own and number not in own.entries:
                own.entries[number] = entry
            else:
                self._cache.release([entry])

    def _places(self, wish: GroupWish) -> list[InFile] | None:
        own = self._renewed(wish.name)
        if own.had_no_room:
            own.had_no_room = False
            self._count_a_loss()
        if len(own.entries) < wish.pieces:
            keys = [_DecodedPiece(f"{wish.name}/{n}", 0, 0).key for n in range(wish.pieces)]
            if not (found := self._cache.find_made(keys)):
                return None
            self._empty(own)
            own.entries = dict(enumerate(found))
            self._bytes += sum(entry.stop for entry in found)
        entries = [own.entries[number] for number in wish.unmapped]
        if not all(map(self._cache.is_written, entries)):  # the cache has been cleared
            self._empty(own)
            return None
        return [InFile(self._cache.path_of(entry), 0, entry.stop) for entry in entries]

    def _renewed(self, name: str) -> _Lease:
        if name not in self._leases:
            self._leases[name] = _Lease()
        self._leases.move_to_end(name)
        lease = self._leases[name]
        lease.renewed, lease.bytes_then = self._now, self._bytes
        return lease

    def _empty(self, lease: _Lease) -> None:
        entries, lease.entries = lease.entries, {}
        self._cache.release(list(entries.values()))

    def _count_a_loss(self) -> None:
        self._losses += 1
        if self._losses == _LOSSES_WORTH_TELLING:
            in_use = [each for each in self._leases.values() if not self._is_idle(each)]
            sizes = [sum(each.sizes.values()) for each in in_use if each.sizes]
            # Those in use lie there both stored and decoded, and the next ones are on their way.
            needed = max(3 * len(in_use) * sum(sizes) / max(1, len(sizes)), 1.5 * self._cache.limit)
            self._tell(
                f"The cache ({self._cache.limit / 1e9:,.3g} GB) cannot hold the row groups that "
                "are read side by side, so they are decoded again and again.\nRaise "
                f"storage.cache_gb to {needed / 1e9:,.2g}, or more if several ranks share it."
            )
