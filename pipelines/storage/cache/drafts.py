"""Drafts: entries of the cache while they are being made.

Each maker has a draft of its own in the folder `ENTRY.partial`, and keeps its time fresh for as
long as it works. So others can tell one that is busy from one that was stopped or killed.
"""

import os
import secrets
import shutil
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path

STALLED_SECONDS = 30.0
_ABANDONED_SECONDS = 3600.0
_BEAT_SECONDS = 2.0
_LEAST_CPU_SECONDS_A_BEAT = 0.001


@contextmanager
def new_draft(entry: Path) -> Iterator[Path]:
    """A path that nobody else uses. What is still there at the end is removed."""
    _remove_abandoned(entry.parent)
    folder = _folder_of(entry)
    if folder.is_file():  # as earlier releases left it
        folder.unlink(missing_ok=True)
    _remove_if_idle(folder, STALLED_SECONDS)
    folder.mkdir(parents=True, exist_ok=True)
    draft = folder / secrets.token_hex(8)
    try:
        with _heartbeat(folder):
            yield draft
    finally:
        _remove(draft)
        with suppress(OSError):
            folder.rmdir()


def scratch_folder(section: Path, kind: str) -> Path:
    """A folder for its maker to create and remove. One that a kill has left goes after a while."""
    _remove_abandoned(section)
    return _folder_of(section / f"{kind}-{secrets.token_hex(12)}")


def discard_drafts(entry: Path) -> None:
    """For an entry that is finished. A maker that is still at work will use that instead."""
    _remove(_folder_of(entry))


def last_progress(entry: Path) -> float:
    """When a maker last showed that it works, by the file system's clock. 0 if there is none."""
    return _modified(_folder_of(entry))


def _folder_of(entry: Path) -> Path:
    return entry.with_name(f"{entry.name}.partial")


@contextmanager
def _heartbeat(folder: Path) -> Iterator[None]:
    """Touches the folder while the other threads compute. In a read that hangs, they do not."""
    ended = threading.Event()

    def others_cpu_seconds() -> float:
        return time.process_time() - time.thread_time()

    def beat() -> None:
        before = others_cpu_seconds()
        while not ended.wait(_BEAT_SECONDS):
            if (now := others_cpu_seconds()) - before > _LEAST_CPU_SECONDS_A_BEAT:
                before = now
                with suppress(OSError):
                    os.utime(folder)

    thread = threading.Thread(target=beat, name="cache heartbeat", daemon=True)
    thread.start()
    try:
        yield
    finally:
        ended.set()
        thread.join()


@cache
def _remove_abandoned(section: Path) -> None:
    """Once in a process, since a section may have very many entries."""
    for folder in section.glob(f"*-{'[0-9a-f]' * 24}*.partial"):
        _remove_if_idle(folder, _ABANDONED_SECONDS)


def _remove_if_idle(folder: Path, seconds: float) -> None:
    if 0 < _modified(folder) < time.time() - seconds:
        _remove(folder)


def _modified(path: Path) -> float:
    try:
        return path.stat().st_mtime
    except OSError:
        return 0.0


def _remove(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()
