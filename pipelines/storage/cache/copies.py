"""Readable copies, in the cache, of files that cannot be read where they lie.

Beside each lies a receipt, which says what it was made of and how its maker left it.
"""

import hashlib
import math
import os
import shutil
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from pipelines.core.errors import DataError
from pipelines.core.progress import notice
from pipelines.core.protocols import Array
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.making import found_or_made
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import refuse_if_out_of_descriptors
from pipelines.storage.versions import Located
from pipelines.system.address_space import map_file

MAX_UNPACKED_GB = 1000.0
KEPT_FREE_BYTES = 100 * 10**6
# Raise it when the same original gives another copy.
_VERSION = 2

RoomCheck = Callable[[], None]
"""To call after each chunk written. It raises if the copy has grown too large."""


@dataclass(frozen=True)
class CachedCopy:
    """What `write` makes of one of `originals`. `how` names the kind of copy.

    It is made again if it, its original or `code` has changed.
    """

    originals: FileSet
    number: int
    how: str
    write: Callable[[IO[bytes], RoomCheck], None]
    max_gb: float
    cache_dir: Path
    code: str = ""

    @property
    def _original(self) -> str:
        return self.originals.paths[self.number]

    @property
    def _entry(self) -> Path:
        identity = ascii((self._original, self.how)).encode()
        return entry_path(self.cache_dir, "copies", "copy", identity)

    @property
    def contents(self) -> str:
        """Names its bytes, which are the same however often it is made."""
        size, version, revision, _ = self.originals.versions.stat(self.number)
        facts = _VERSION, self._original, self.how, self.code, size, version, revision
        return hashlib.sha256(ascii(facts).encode()).hexdigest()

    def provide(self) -> Located:
        return self._provide_at(self._entry)

    def provide_again(self) -> Located:
        """During a run. A copy of other data in its place belongs to another run, and stays."""
        if found := self._find(self._entry):
            return found
        self.originals.require_unchanged(self.number)
        if self._entry.exists() and not self._find(self._entry):
            return self._provide_at(self._entry.with_suffix(f".{self.contents[:16]}"))
        return self.provide()

    def _provide_at(self, path: Path) -> Located:
        try:
            return found_or_made(
                path, lambda: self._find(path), lambda draft: self._make(path, draft)
            )
        except OSError as error:
            refuse_if_out_of_descriptors(error)
            raise self._no_room(str(error.strerror)) from None

    def _find(self, path: Path) -> Located | None:
        with suppress(OSError, DataError):
            stat = self.originals.store.stat(str(path))
            if receipt_of(path).read_bytes() == self._receipt(stat.size, stat.version):
                return Located(str(path), stat)
        return None

    def _receipt(self, size: int, modified: int) -> bytes:
        return f"{self.contents} {size} {modified}".encode()

    def _make(self, path: Path, draft: Path) -> Located | None:
        with open(draft, "w+b") as out:
            self.write(out, lambda: self._check_room(out))
        self.originals.require_unchanged(self.number)
        if found := self._find(path):  # others may be reading it by now
            return found
        # Two different copies that are finished in the same instant must not fit one receipt.
        with suppress(OSError):
            now = time.time_ns()
            os.utime(draft, ns=(now, now - int(self.contents[:10], 16)))
        status = draft.stat()
        draft.replace(path)
        receipt_of(path).write_bytes(self._receipt(status.st_size, status.st_mtime_ns))
        return self._find(path)

    def _check_room(self, out: IO[bytes]) -> None:
        if out.tell() > self.max_gb * 1e9:
            raise DataError(
                f"{self._original} unpacks to more than {self.max_gb:g} GB.\n"
                "If that is right, unpack it yourself. Tables and npy can instead raise "
                "source.max_unpacked_gb."
            )
        if shutil.disk_usage(self.cache_dir / "copies").free < KEPT_FREE_BYTES:
            raise self._no_room("the disk is nearly full")

    def _no_room(self, cause: str) -> DataError:
        return DataError(
            f"{self._original} needs an unpacked copy in {self._entry.parent}, which failed: "
            f"{cause}.\nSet cache_dir to a writable folder with room for it."
        )


def receipt_of(copy: Path) -> Path:
    return copy.with_name(f"{copy.name}.receipt")


def with_copies(
    originals: FileSet, copies: Mapping[int, CachedCopy], read_through: bool = False
) -> FileSet:
    """The files to read: copies in place of some originals. One that is lost is made again.

    `read_through` says that making one reads all of its original in order, as decompressing does.
    """
    if not copies:
        return originals
    with originals.reader.streaming(copies if read_through else ()):
        paths, stats = zip(*_provided(originals, copies, read_through), strict=True)
    readable = FileSet(originals.store, paths, stats=stats, scattered=originals.scattered)
    readable.versions.remakers = {number: copy.provide_again for number, copy in copies.items()}
    probes = originals.versions.probes
    readable.versions.probes = probes[[number not in copies for number in probes[:, 0].tolist()]]
    contents = [originals.signature, *(copy.contents for copy in copies.values())]
    readable.signature = hashlib.sha256(" ".join(contents).encode()).hexdigest()
    readable.name = originals.name + ascii([(n, copy.how) for n, copy in copies.items()]).encode()
    return readable


def _provided(
    originals: FileSet, copies: Mapping[int, CachedCopy], are_compressed: bool
) -> Iterator[Located]:
    limit = originals.store.cache_bytes if originals.is_remote and are_compressed else math.inf
    unpacked = done = 0
    for number in range(len(originals)):
        if number not in copies:
            yield Located(originals.paths[number], originals.versions.stat(number))
            continue
        yield (copy := copies[number].provide())
        unpacked, done = unpacked + copy.stat.size, done + originals.sizes.item(number)
        if unpacked > limit:
            total = unpacked * int(originals.sizes[list(copies)].sum()) / max(1, done)
            notice(
                f"{originals.paths[number]} and its like are unpacked to about {total / 1e9:,.3g} "
                f"GB on this disk, which storage.cache_gb ({limit / 1e9:,.3g}) does not limit.\n"
                "Files that are stored uncompressed need no such copy."
            )
            limit = math.inf


class MappedCopies:
    """Copies as read-only bytes by number, each mapped at its first use in a process."""

    def __init__(self, copies: FileSet) -> None:
        self._copies = copies
        self._mapped: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        """A plugin's maker cannot be sent to another process, so the copies must be there now."""
        copies, numbers = self._copies, range(len(self))
        paths = [copies.local_path(number) for number in numbers]
        stats = [copies.versions.stat(number) for number in numbers]
        return MappedCopies, (FileSet(copies.store, paths, stats=stats),)

    def __len__(self) -> int:
        return len(self._copies)

    def __getitem__(self, number: int) -> Array:
        if (memory := self._mapped.get(number)) is None:
            number = range(len(self))[number]
            with self._copies.open(number) as file:
                size = self._copies.sizes.item(number)
                memory = self._mapped[number] = map_file(file.fileno(), size, writable=False)
        return memory

    def release_files(self) -> None:
        """A mapping ends once nothing else refers to its bytes either."""
        self._mapped = {}
