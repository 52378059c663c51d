"""Where the cache folder is, and how an entry of it is named and written."""

import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO

import filelock
import platformdirs

from pipelines.core.progress import notice


def cache_folder(configured: str | None) -> Path:
    folder = configured or os.environ.get("PIPELINES_CACHE")
    return Path(folder or platformdirs.user_cache_dir("pipelines")).expanduser().absolute()


def entry_path(folder: Path, section: str, kind: str, identity: bytes) -> Path:
    """Where to keep what `identity` names. Changed data replaces its entry, so none pile up."""
    return folder / section / f"{kind}-{hashlib.sha256(identity).hexdigest()[:24]}"


@contextmanager
def exclusively(path: Path) -> Iterator[None]:
    """Lets one process at a time make `path`."""
    path.parent.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(f"{path}.lock")
    try:
        lock.acquire(timeout=5)
    except filelock.Timeout:
        notice(f"Waiting for another process to finish {path}.")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextmanager
def written_whole(path: Path) -> Iterator[IO[bytes]]:
    """A file that appears under its name only when complete. Use it inside `exclusively`."""
    partial = path.with_name(path.name + ".partial")
    try:
        with open(partial, "w+b") as file:
            yield file
        partial.replace(path)
    finally:
        with suppress(OSError):
            partial.unlink()
