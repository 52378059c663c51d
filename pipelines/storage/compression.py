"""Recognises compressed data by its first bytes, and decompresses all of it or raises.

A file may hold many streams, one after another. `bz2.open` and `lzma.open` take a later one that
they cannot read for the end, so the streams are gone through here.
"""

import bz2
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

from backports import zstd

from pipelines.core.errors import DataError
from pipelines.core.suffixes import COMPRESSED_SUFFIXES

MAGIC_BYTES = 10
INPUT_BYTES = 64 << 10
"""Each stream's end copies the rest of its chunk, and a file may have a stream for each line."""

_LONG_WINDOWS: dict[int, int] = {zstd.DecompressionParameter.window_log_max: 31}  # zstd --long=31


class _GzipDecompressor:
    """zlib's, with the interface of the other three."""

    def __init__(self) -> None:
        self._zlib = zlib.decompressobj(16 + zlib.MAX_WBITS)
        self.eof, self.needs_input, self.unused_data = False, True, b""

    def decompress(self, data: bytes, max_length: int) -> bytes:
        plain = self._zlib.decompress(self._zlib.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._zlib.eof, self._zlib.unused_data
        self.needs_input = len(plain) < max_length
        return plain


class _Codec(NamedTuple):
    magic: bytes
    decompressor: Callable[[], Any]
    padding: bytes
    """What its own tools allow after a stream."""


_CODECS = (
    _Codec(rb"\x1f\x8b", _GzipDecompressor, b"\0"),
    _Codec(rb"BZh[1-9](1AY&SY|\x17rE8P\x90)", bz2.BZ2Decompressor, b"\0"),
    _Codec(rb"\xfd7zXZ\x00", partial(lzma.LZMADecompressor, lzma.FORMAT_XZ), b"\0"),
    _Codec(
        rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18",
        partial(zstd.ZstdDecompressor, options=_LONG_WINDOWS),
        b"",
    ),
)


def compressed_or_not(suffixes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(kind + ending for ending in ("", *COMPRESSED_SUFFIXES) for kind in suffixes)


def is_compressed(head: bytes, name: str) -> bool:
    """`head` has the first `MAGIC_BYTES`, unless the file is shorter."""
    if _codec_of(head):
        return True
    if len(head) < MAGIC_BYTES and name.lower().endswith(COMPRESSED_SUFFIXES) and b"\n" not in head:
        raise _damaged(name, f"it has only {len(head)} bytes")
    return False


def decompressed(chunks: Iterator[bytes], name: str, length: int) -> Iterator[bytes]:
    """The contents in pieces of up to `length` bytes, or the chunks if they are not compressed."""
    head, chunks = with_head(chunks, MAGIC_BYTES)
    codec = _codec_of(head)
    return _streams(codec, chunks, name, length) if codec else chunks


def with_head(chunks: Iterator[bytes], length: int) -> tuple[bytes, Iterator[bytes]]:
    """The first `length` bytes, and all the chunks."""
    first = b""
    while len(first) < length and (chunk := next(chunks, b"")):
        first += chunk
    return first[:length], chain([first] if first else [], chunks)


def _streams(codec: _Codec, chunks: Iterator[bytes], name: str, length: int) -> Iterator[bytes]:
    stream, number = None, 0
    for data in chunks:
        while data or (stream and not stream.needs_input):
            if stream is None:
                if not (data := data.lstrip(codec.padding)):
                    break
                stream, number = codec.decompressor(), number + 1
            try:
                plain, data = stream.decompress(data, length), b""
            except (OSError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
                where = f" (after {number - 1:,} whole streams)" if number > 1 else ""
                raise _damaged(name, f"{error}{where}") from None
            if stream.eof:
                data, stream = stream.unused_data, None
            if plain:
                yield plain
    if stream:
        raise _damaged(name, "it ends within a compressed stream")


def _codec_of(head: bytes) -> _Codec | None:
    return next((codec for codec in _CODECS if re.match(codec.magic, head)), None)


def _damaged(name: str, cause: str) -> DataError:
    return DataError(
        f"{name} cannot be unpacked: {cause}.\nIt is cut short or damaged: copy it again."
    )
