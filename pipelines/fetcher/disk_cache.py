"""Fetched bytes on disk, within a limit that the fetchers of a machine keep together.

Each file holds one range of one version of an object, and never changes. Its room is booked before
it is written, and it has its name only once it is whole. So a kill at any moment leaves nothing
that could be misread, and nothing that is not counted.
"""

import os
import secrets
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path
from typing import NamedTuple

import filelock

from pipelines.fetcher.ledger import CacheEntry, Ledger, cost_of
from pipelines.fetcher.objects import BRIDGED_BYTES, LEDGER_NAME, FetcherSettings, Object, Range

_UNFLUSHED_SECONDS = 120.0
_SPARE_ROOM_BELOW = 0.8
_POLL_SECONDS, _SECONDS_FOR_ANOTHER = 0.005, 30.0


class Claim(NamedTuple):
    """The entries that cover a range."""

    others: list[CacheEntry]
    """Those that are written, or that somebody else is writing."""
    own: list[CacheEntry]
    """Those that the caller is to `write`."""


class DiskCache:
    """An entry that is given out is held, which keeps it from eviction until it is released."""

    def __init__(self, settings: FetcherSettings, tell: Callable[[str], None]) -> None:
        self._folder, self._tell = settings.folder, tell
        self._prefix = os.path.join(settings.folder, "")
        self._holder, self._drafts = secrets.token_hex(6), count()
        self._ledger = Ledger(settings.folder, settings.owner, self._holder)
        self._lock, self._holds = threading.Lock(), Counter[str]()
        self._alive: filelock.BaseFileLock | None = None
        self._wanted_limit, self.limit = settings.cache_bytes, 0
        self.has_spare_room = False
        """When the ledger was last open."""
        self._reaped, self._uncommitted = 0.0, list[CacheEntry]()
        if settings.cache_bytes != 0:
            try:
                with self._lock, self._transaction():
                    self._start()
            except (OSError, sqlite3.Error, NotImplementedError) as error:
                self.limit = 0
                tell(
                    f"{self._folder} cannot be used ({getattr(error, 'strerror', error)}), so "
                    "nothing that is fetched is kept.\nSet cache_dir to a folder on a local disk."
                )

    def _start(self) -> None:
        room = shutil.disk_usage(self._folder).free + self._ledger.total
        self.limit = room // 2 if self._wanted_limit is None else self._wanted_limit
        if self._ledger.is_new_boot(_boot()):  # a power cut may have left the last files unwritten
            since, entries = self._ledger.used_last(_UNFLUSHED_SECONDS)
            for entry in entries:
                with suppress(OSError):
                    if os.stat(self.path_of(entry)).st_mtime >= since:
                        self._remove(entry)
        self._make_room(0)

    def path_of(self, entry: CacheEntry) -> str:
        return self._prefix + entry.name

    def has_whole(self, wanted: Object) -> bool:
        return self.is_written(CacheEntry(wanted.file_name(0, wanted.size), 0, wanted.size, ""))

    def find(self, wanted: Object, start: int, stop: int) -> list[CacheEntry]:
        """The finished entries that cover a range, or none."""
        found = []
        with self._booking() as is_open:
            if is_open:
                there = filter(self.is_written, self._ledger.overlapping(wanted.key, start, stop))
                cover, gaps = _cover(there, start, stop)
                found = [] if gaps else self._held(cover)
        return found

    def find_made(self, keys: list[str]) -> list[CacheEntry]:
        """The finished entry under each key, or none at all."""
        found = []
        with self._booking() as is_open:
            there = [self._ledger.overlapping(key, 0, 1) for key in keys] if is_open else [[]]
            if all(each and self.is_written(each[0]) for each in there):
                found = self._held([each[0] for each in there])
        return found

    def claim(self, ranges: list[Range]) -> list[Claim | None]:
        """For each range. None where there is no room."""
        claims: list[Claim | None] = [None] * len(ranges)
        with self._booking() as is_open:
            for at, (wanted, start, stop) in enumerate(ranges if is_open else ()):
                cover, gaps = _cover(self._usable(wanted.key, start, stop), start, stop)
                self._held(cover)
                if not gaps or self._make_room(sum(cost_of(last - first) for first, last in gaps)):
                    claims[at] = Claim(cover, [self._add(wanted, *gap) for gap in gaps])
                else:
                    self._release(cover)
        return claims

    def is_ready(self, claim: Claim) -> bool:
        return not claim.own and all(map(self.is_written, claim.others))

    def give_up(self, claims: list[Claim]) -> None:
        for claim in claims:
            for entry in claim.own:
                self.abandon(entry)
        self.release([entry for claim in claims for entry in claim.own + claim.others])

    def claim_whole(self, wanted: Object, may_evict: bool) -> tuple[CacheEntry, bool] | None:
        """One entry for all of an object, and whether the caller is to write it."""
        claimed = None
        with self._booking() as is_open:
            if is_open:
                there = self._usable(wanted.key, 0, 1) if wanted.size else []
                cost = cost_of(wanted.size)
                if whole := [entry for entry in there if entry.stop == wanted.size]:
                    claimed = self._held(whole)[0], False
                elif self._make_room(cost) if may_evict else self._has_room(cost):
                    claimed = self._add(wanted, 0, wanted.size), True
        return claimed

    def write(self, entry: CacheEntry, chunks: Iterable[bytes]) -> bool:
        """False if the disk is full, or the cache has been cleared. It may be tried again."""
        draft = self._prefix + entry.draft
        try:
            with open(draft, "r+b") as file:  # never a new file, which would not be counted
                file.writelines(chunks)
            os.replace(draft, self.path_of(entry))
        except OSError:
            self.abandon(entry)
            return False
        return True

    def abandon(self, entry: CacheEntry) -> None:
        """Of an entry that the caller was to write."""
        with suppress(OSError):
            os.unlink(self._prefix + entry.draft)

    def wait_for(self, entry: CacheEntry) -> bool:
        """Until it is written. False if its writer has given up, died or stalled."""
        pause, deadline, written = _POLL_SECONDS, 0.0, -1
        while not self.is_written(entry):
            try:
                if (size := os.stat(self._prefix + entry.draft).st_size) != written:
                    deadline, written = time.monotonic() + _SECONDS_FOR_ANOTHER, size
            except OSError:
                return self.is_written(entry)
            if time.monotonic() > deadline or not self._is_alive(_writer_of(entry)):
                return self.is_written(entry)
            time.sleep(pause := min(1.5 * pause, 0.05))
        return True

    def release(self, entries: list[CacheEntry]) -> None:
        if entries:
            with self._booking() as is_open:
                if is_open:
                    self._release(entries)

    def drop_pieces_of(self, wanted: Object) -> None:
        """Once it is there as a whole."""
        with self._booking() as is_open:
            for entry in self._ledger.overlapping(wanted.key, 0, wanted.size) if is_open else ():
                if entry.stop - entry.start < wanted.size:
                    self._remove(entry)

    def close(self) -> None:
        with self._booking() as is_open:
            if is_open:
                self._ledger.release_all_of(self._holder)
        with self._lock:
            self.limit = 0
            self._ledger.close()
            if self._alive:
                self._alive.release()
                Path(self._alive.lock_file).unlink(missing_ok=True)

    @contextmanager
    def _booking(self) -> Iterator[bool]:
        """Gives whether the ledger is open. If it fails, fetching goes on without the cache."""
        with self._lock, ExitStack() as stack:
            stack.enter_context(suppress(OSError, sqlite3.Error))
            is_open = False
            with suppress(OSError, sqlite3.Error):
                if self.limit:
                    stack.enter_context(self._transaction())
                    is_open = True
            yield is_open

    @contextmanager
    def _transaction(self) -> Iterator[None]:
        self._uncommitted = []
        try:
            with self._ledger.transaction() as is_opened:
                if is_opened:
                    if self._alive:
                        self._alive.release()
                    self._alive = self._lock_of(self._holder)
                    self._alive.acquire(timeout=_SECONDS_FOR_ANOTHER)
                yield
                self.has_spare_room = self._ledger.total < _SPARE_ROOM_BELOW * self.limit
        except BaseException:
            for entry in self._uncommitted:  # without its draft, it cannot be written
                self.abandon(entry)
            raise

    def _lock_of(self, holder: str) -> filelock.BaseFileLock:
        """A fetcher holds its lock for as long as it lives."""
        return filelock.FileLock(f"{self._prefix}{LEDGER_NAME}.{holder}.lock", thread_local=False)

    def _is_alive(self, holder: str) -> bool:
        if holder == self._holder:
            return True
        lock = self._lock_of(holder)
        try:
            if os.path.exists(lock.lock_file):
                with lock.acquire(blocking=False):
                    Path(lock.lock_file).unlink(missing_ok=True)
        except OSError:  # which a timeout is
            return True
        return False

    def is_written(self, entry: CacheEntry) -> bool:
        try:
            return os.stat(self.path_of(entry)).st_size == entry.stop - entry.start
        except OSError:
            return False

    def _usable(self, key: str, start: int, stop: int) -> list[CacheEntry]:
        """Those that are written or being written. The others are removed."""
        usable = []
        for entry in self._ledger.overlapping(key, start, stop):
            # In this order, or a draft could be renamed in between.
            is_coming = os.path.exists(self._prefix + entry.draft)
            if (is_coming and self._is_alive(_writer_of(entry))) or self.is_written(entry):
                usable.append(entry)
            else:
                self._remove(entry)
        return usable

    def _add(self, wanted: Object, start: int, stop: int) -> CacheEntry:
        draft = f"{self._holder}.{next(self._drafts)}.partial"
        entry = CacheEntry(wanted.file_name(start, stop), start, stop, draft)
        self._ledger.remove(entry)
        self._ledger.add(wanted.key, entry)
        self._uncommitted.append(entry)
        os.close(os.open(self._prefix + draft, os.O_CREAT | os.O_WRONLY, 0o666))
        return self._held([entry])[0]

    def _held(self, entries: list[CacheEntry]) -> list[CacheEntry]:
        for entry in entries:
            self._holds[entry.name] += 1
            self._ledger.hold(entry.name)
        return entries

    def _release(self, entries: list[CacheEntry]) -> None:
        for entry in entries:
            self._holds[entry.name] -= 1
            if self._holds[entry.name] <= 0:
                del self._holds[entry.name]
                self._ledger.release(entry.name)

    def _has_room(self, needed: int) -> bool:
        return self._ledger.total + needed <= self.limit

    def _make_room(self, needed: int) -> bool:
        if needed > self.limit:
            return False
        while not self._has_room(needed):
            if time.monotonic() - self._reaped > 1:
                self._reaped = time.monotonic()
                for holder in self._ledger.holders():
                    if not self._is_alive(holder):
                        self._ledger.release_all_of(holder)
            if not (entries := self._ledger.needed_last()):
                return not needed
            for entry in entries:
                if not self._has_room(needed):
                    self._remove(entry)
        return True

    def _remove(self, entry: CacheEntry) -> None:
        """The files go first, so that none is ever there without being counted."""
        for name in (entry.draft, entry.name):
            with suppress(FileNotFoundError):
                os.unlink(self._prefix + name)
        self._ledger.remove(entry)


def _cover(
    entries: Iterable[CacheEntry], start: int, stop: int
) -> tuple[list[CacheEntry], list[tuple[int, int]]]:
    """A few of the entries that hold all that they have of a range, and the gaps between them."""
    cover: list[CacheEntry] = []
    gaps: list[tuple[int, int]] = []
    reached = start
    for entry in sorted(entries, key=lambda entry: (max(entry.start, start), -entry.stop)):
        if entry.stop > reached and reached < stop:
            if entry.start > reached:
                gaps.append((reached, entry.start))
            cover.append(entry)
            reached = entry.stop
    if reached < stop:
        gaps.append((reached, stop))
    bridged = gaps[:1]
    for first, last in gaps[1:]:
        if first - bridged[-1][1] <= BRIDGED_BYTES:
            first = bridged.pop()[0]
        bridged.append((first, last))
    return cover, bridged


def _writer_of(entry: CacheEntry) -> str:
    return entry.draft.partition(".")[0]


def _boot() -> str:
    """Tells this start of the machine from others."""
    with suppress(OSError):
        return Path("/proc/sys/kernel/random/boot_id").read_text()
    return ""
