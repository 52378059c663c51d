"""Indexes: numbers about some data, built once and then read from the cache folder."""

import hashlib
import io
import json
import os
import struct
import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.progress import notice
from pipelines.core.protocols import Indices
from pipelines.storage.cache.making import found_or_made
from pipelines.storage.index_sharing import IndexSharing
from pipelines.storage.store import refuse_if_out_of_descriptors
from pipelines.system.address_space import map_file

# An index file is int64 values, then JSON facts, then this: their lengths and their checksum.
_FOOTER = struct.Struct("<QQI4s")
_MAGIC = b"PLX1"
MAPPED_FROM_BYTES = 1 << 20

Builder = Callable[[IO[bytes]], Any]
"""Writes int64 values to the file that it is given, and returns facts as JSON types."""


class Index:
    """Read-only numbers and a few facts about some data."""

    def __init__(self, values: Indices, facts: Any) -> None:
        self._values: Indices | None = values
        self.facts = facts

    @property
    def values(self) -> Indices:
        assert self._values is not None
        return self._values

    def release_files(self) -> None:
        pass


class _IndexEntry(NamedTuple):
    path: Path
    signature: str
    build: Builder
    mapped: bool
    shared: IndexSharing

    @property
    def shared_name(self) -> str:
        return f"{self.path.name}-{hashlib.sha256(self.signature.encode()).hexdigest()[:24]}"


class _MappedIndex(Index):
    """Its file is mapped until it is released, and built again if it has gone by the next use."""

    def __init__(self, values: Indices, facts: Any, entry: _IndexEntry) -> None:
        super().__init__(values, facts)
        self._entry = entry

    @property
    def values(self) -> Indices:
        if (values := self._values) is None:
            values = self._values = cached_index(*self._entry).values
        return values

    def release_files(self) -> None:
        self._values = None

    def __reduce__(self) -> tuple[Any, ...]:
        path, signature, *_ = self._entry
        if _open(self._entry, checked=False):
            return _reopen, (path, signature)
        return Index, (self.values, self.facts)


def cached_index(
    path: Path,
    signature: str,
    build: Builder,
    mapped: bool = False,
    shared: IndexSharing | None = None,
) -> Index:
    """The index at `path`, built first if it is absent, damaged or of another `signature`.

    If `mapped`, a large one is not read into memory, and its owner must call `release_files`.
    One that is `shared` is built only if no other machine has done so.
    """
    entry = _IndexEntry(path, signature, build, mapped, shared or IndexSharing())
    entry.shared.in_use[entry.shared_name] = path
    try:
        return found_or_made(path, lambda: _open(entry), lambda draft: _make(entry, draft))
    except OSError as error:
        refuse_if_out_of_descriptors(error)
        notice(
            f"The cache folder {path.parent} cannot be written ({error.strerror}), so the index "
            "is kept in memory and built at every start.\nSet cache_dir to a writable folder."
        )
    return index_in_memory(build)


def index_in_memory(build: Builder) -> Index:
    memory = io.BytesIO()
    facts = json.loads(json.dumps(build(memory)))
    return Index(np.frombuffer(memory.getbuffer(), np.int64), facts)


def _make(entry: _IndexEntry, draft: Path) -> Index | None:
    name, fetched = entry.shared_name, entry._replace(path=draft)
    entry.shared.obtain(name, draft, lambda: bool(_open(fetched)), lambda: _write(entry, draft))
    # On a network drive, replacing an equal index would take it from those who have mapped it.
    if index := _open(entry):
        return index
    draft.replace(entry.path)
    return _open(entry)


def _write(entry: _IndexEntry, draft: Path) -> None:
    with open(draft, "w+b") as file:
        facts = json.dumps({"signature": entry.signature, "facts": entry.build(file)}).encode()
        value_bytes = file.tell()
        file.write(facts)
        checksum = _checksum(file, value_bytes + len(facts))
        file.write(_FOOTER.pack(value_bytes, len(facts), checksum, _MAGIC))


def _open(entry: _IndexEntry, checked: bool = True) -> Index | None:
    try:
        with open(entry.path, "rb") as file:
            length = file.seek(-_FOOTER.size, os.SEEK_END)
            value_bytes, fact_bytes, checksum, magic = _FOOTER.unpack(file.read())
            if magic != _MAGIC or value_bytes + fact_bytes != length:
                return None
            file.seek(value_bytes)
            stored = json.loads(file.read(fact_bytes))
            if stored["signature"] != entry.signature:
                return None
            if checked and _checksum(file, length) != checksum:
                return None
            if entry.mapped and value_bytes >= MAPPED_FROM_BYTES:
                with suppress(MemoryError):  # some file systems cannot map
                    memory = map_file(file.fileno(), value_bytes, writable=False)
                    return _MappedIndex(memory.view(np.int64), stored["facts"], entry)
            file.seek(0)
            return Index(np.frombuffer(file.read(value_bytes), np.int64), stored["facts"])
    except (OSError, ValueError, KeyError, TypeError):
        return None


def _reopen(path: Path, signature: str) -> Index:
    """In a worker, which cannot build it."""

    def refuse(_: IO[bytes]) -> None:
        raise DataError(f"The index {path} was removed or replaced.\nBuild the loader again.")

    return cached_index(path, signature, refuse, mapped=True)


def _checksum(file: IO[bytes], length: int) -> int:
    file.seek(0)
    checksum = 0
    for start in range(0, length, 1 << 20):
        checksum = zlib.crc32(file.read(min(1 << 20, length - start)), checksum)
    return checksum
