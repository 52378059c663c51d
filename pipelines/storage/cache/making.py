"""Makes an entry of the cache, which appears under its name only when it is complete.

Any number of processes may do so at once. A lock spares them the work where the file system has
one, but nothing relies on it.
"""

import errno
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock

from pipelines.core.progress import notice
from pipelines.storage.cache import drafts

T = TypeVar("T")

_POLL_SECONDS = 1.0
_SILENT_SECONDS = 5.0
_ATTEMPTS = 3


def found_or_made(entry: Path, find: Callable[[], T | None], make: Callable[[Path], T | None]) -> T:
    """What `find` gives, or else `make(draft)`, which fills the draft and renames it to `entry`.

    `make` gives None if it was too late, and `find` is then asked again. An `OSError` says that
    the cache cannot be written.
    """
    if (found := find()) is not None:
        return found
    for _ in range(_ATTEMPTS):
        entry.parent.mkdir(parents=True, exist_ok=True)
        with _turn(entry, find):
            if (found := find()) is None:
                try:
                    with drafts.new_draft(entry) as draft:
                        found = make(draft)
                except OSError as error:
                    # A faster maker has discarded the draft, or the cache was cleared.
                    found = find()
                    if found is None and not isinstance(error, FileNotFoundError):
                        raise
            if found is not None or (found := find()) is not None:
                drafts.discard_drafts(entry)
                return found
    raise OSError(errno.ENOENT, "something keeps removing its files")


def folder_made(entry: Path, write: Callable[[Path], None]) -> Path:
    """For an entry that is a folder, which `write(draft)` creates and fills."""

    def make(draft: Path) -> Path:
        write(draft)
        return draft.rename(entry)

    return found_or_made(entry, lambda: entry if entry.exists() else None, make)


@contextmanager
def _turn(entry: Path, find: Callable[[], object]) -> Iterator[None]:
    lock = filelock.FileLock(f"{entry}.lock")
    try:
        with suppress(OSError, NotImplementedError):  # the file system has no locks
            _wait_for(lock, entry, find)
        yield
    finally:
        with suppress(OSError):
            lock.release()


def _wait_for(lock: filelock.BaseFileLock, entry: Path, find: Callable[[], object]) -> None:
    """Until the lock is ours, the entry is there, or its maker has stalled."""
    started = progressed = time.monotonic()
    progress, has_told = drafts.last_progress(entry), False
    while True:
        with suppress(filelock.Timeout):
            lock.acquire(timeout=_POLL_SECONDS)
            return
        if find() is not None:
            return
        now, before, progress = time.monotonic(), progress, drafts.last_progress(entry)
        if progress != before:
            progressed = now
        if not has_told and now - started >= _SILENT_SECONDS:
            has_told = True
            notice(f"Waiting for another process to finish {entry}.", any_rank=True)
        if now - progressed >= drafts.STALLED_SECONDS:
            notice(
                f"The process that makes {entry} has made no progress for "
                f"{drafts.STALLED_SECONDS:g} s, so this one makes it too.",
                any_rank=True,
            )
            return
