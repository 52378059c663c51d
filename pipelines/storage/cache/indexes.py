"""Indexes: numbers about some data, built once and then mapped from the cache folder."""

import io
import json
import mmap
import os
import struct
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import IO, Any

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.progress import notice
from pipelines.core.protocols import Indices
from pipelines.storage.cache.folder import exclusively, written_whole

# An index file is int64 values, then JSON facts, then this: their lengths and their checksum.
_FOOTER = struct.Struct("<QQI4s")
_MAGIC = b"PLX1"

Builder = Callable[[IO[bytes]], Any]
"""Writes int64 values to the file that it is given, and returns facts as JSON types."""


class Index:
    """Memory-mapped numbers and a few facts about some data."""

    def __init__(self, values: Indices, facts: Any, origin: tuple[Path, str] | None = None) -> None:
        self.values, self.facts, self._origin = values, facts, origin

    def __reduce__(self) -> tuple[Any, ...]:
        return (_reopen, self._origin) if self._origin else (Index, (self.values, self.facts))


def cached_index(path: Path, signature: str, build: Builder) -> Index:
    """The index at `path`, built first if it is absent, damaged or of another `signature`."""
    if index := _open(path, signature):
        return index
    try:
        with exclusively(path):
            if index := _open(path, signature):
                return index
            with written_whole(path) as file:
                _write(file, signature, build)
            return _reopen(path, signature)
    except OSError as error:
        notice(
            f"The cache folder {path.parent} cannot be written ({error.strerror}), so the index "
            "is kept in memory and built at every start.\nSet cache_dir to a writable folder."
        )
    return index_in_memory(build)


def index_in_memory(build: Builder) -> Index:
    memory = io.BytesIO()
    facts = json.loads(json.dumps(build(memory)))
    return Index(np.frombuffer(memory.getbuffer(), np.int64), facts)


def _write(file: IO[bytes], signature: str, build: Builder) -> None:
    facts = json.dumps({"signature": signature, "facts": build(file)}).encode()
    value_bytes = file.tell()
    file.write(facts)
    checksum = _checksum(file, value_bytes + len(facts))
    file.write(_FOOTER.pack(value_bytes, len(facts), checksum, _MAGIC))


def _open(path: Path, signature: str) -> Index | None:
    try:
        with open(path, "rb") as file:
            length = file.seek(-_FOOTER.size, os.SEEK_END)
            value_bytes, fact_bytes, checksum, magic = _FOOTER.unpack(file.read())
            if magic != _MAGIC or value_bytes + fact_bytes != length:
                return None
            file.seek(value_bytes)
            stored = json.loads(file.read(fact_bytes))
            if _checksum(file, length) != checksum or stored["signature"] != signature:
                return None
            mapping = mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)
    except (OSError, ValueError):
        return None
    values = np.frombuffer(mapping, np.int64, value_bytes // 8)
    return Index(values, stored["facts"], (path, signature))


def _reopen(path: Path, signature: str) -> Index:
    if index := _open(path, signature):
        return index
    raise DataError(f"The index {path} was removed or replaced in use.\nBuild the loader again.")


def _checksum(file: IO[bytes], length: int) -> int:
    file.seek(0)
    checksum = 0
    for start in range(0, length, 1 << 20):
        checksum = zlib.crc32(file.read(min(1 << 20, length - start)), checksum)
    return checksum
