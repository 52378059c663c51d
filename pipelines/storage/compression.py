"""Recognises compressed data by its first bytes, and decompresses it."""

import bz2
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO, Any

from backports import zstd

from pipelines.core.errors import DataError

MAGIC_BYTES = 16
_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}


def compressed_or_not(suffixes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(kind + ending for ending in ("", *_SUFFIXES) for kind in suffixes)


def is_compressed(head: bytes) -> bool:
    return _decompressor(head) is not None


@contextmanager
def decompressed(file: IO[bytes], head: bytes, name: str) -> Iterator[Any]:
    """The contents of a file that starts with `head`: the file itself if it is not compressed."""
    decompress = _decompressor(head)
    try:
        with decompress(file) if decompress else file as stream:
            yield stream
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise DataError(
            f"{name} cannot be unpacked: {error}.\nIt is cut short or damaged: copy it again."
        ) from error


def _decompressor(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((how for magic, how in _DECOMPRESSORS.items() if re.match(magic, head)), None)
