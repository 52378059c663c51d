"""WAV files of plain samples, read straight from their bytes."""

import struct
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from pipelines import Content

from .failures import cut_short, undecodable
from .recording import Recording

_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_WIDTHS = {_PCM: (1, 2, 3, 4), _FLOAT: (4, 8)}
# A program that writes to a pipe cannot go back to fill in the size. It leaves 0, or one of the
# largest numbers: FFmpeg 2**32 - 1, arecord 2**31, and SoX whole samples below 0x7FFFF000.
_SIZE_IN_DS64 = 0xFFFFFFFF
_NEAR_2_GB = range(0x7FFF0000, 0x80000001)
_MOST_CHUNKS = 1000


def open_wav(content: Content, head: bytes, size: int) -> Recording | None:
    """None for any other file, and for a WAV of coded samples, such as ADPCM."""
    if head[:4] not in (b"RIFF", b"RF64", b"BW64") or head[8:12] != b"WAVE":
        return None
    form, long_size = b"", 0
    for kind, start, stated in _chunks(content, head):
        if kind == b"ds64":
            long_size = int.from_bytes(_bytes_at(content, head, start + 8, 8), "little")
        elif kind == b"fmt ":
            form = _bytes_at(content, head, start, min(stated, 26))
        elif kind == b"data":
            if stated == _SIZE_IN_DS64:
                stated = long_size or size - start
            elif _is_unfinished(head, start, stated, size):
                stated = size - start
            if start + stated > size:
                raise cut_short(content.name, size, start + stated)
            return _recording(content, head, form, start, stated)
    raise undecodable(content.name, "it ends before its samples start")


def _is_unfinished(head: bytes, start: int, stated: int, size: int) -> bool:
    if stated in _NEAR_2_GB:
        return start + stated > size
    # An empty recording may have tags after it, but then the size of the whole file is right.
    return not stated and int.from_bytes(head[4:8], "little") + 8 != size


def _chunks(content: Content, head: bytes) -> Iterator[tuple[bytes, int, int]]:
    at = 12
    for _ in range(_MOST_CHUNKS):
        if len(header := _bytes_at(content, head, at, 8)) < 8:
            return
        length = int.from_bytes(header[4:], "little")
        yield header[:4], at + 8, length
        at += 8 + length + length % 2


def _bytes_at(content: Content, head: bytes, start: int, length: int) -> bytes:
    if start + length <= len(head):
        return head[start : start + length]
    return content.read(start, length)


def _recording(
    content: Content, head: bytes, form: bytes, start: int, size: int
) -> Recording | None:
    if len(form) < 16:
        return None
    coding, channels, rate, _, block, bits = struct.unpack_from("<HHIIHH", form)
    if coding == _EXTENSIBLE:
        coding = int.from_bytes(form[24:26], "little")
    width = -(-bits // 8)
    if width not in _WIDTHS.get(coding, ()) or not channels * rate or block != width * channels:
        return None
    read = partial(_read, content, head, start, coding, width, channels)
    return Recording(rate, size // block, channels, read)


def _read(
    content: Content,
    head: bytes,
    first_byte: int,
    coding: int,
    width: int,
    channels: int,
    start: int,
    stop: int,
) -> Any:
    block = width * channels
    at, size = first_byte + start * block, (stop - start) * block
    # With a byte before them, samples of three bytes can be read as the top of an int32.
    spare = int(width == 3)
    data = _bytes_at(content, head, at - spare, size + spare)
    if len(data) < size + spare:
        raise cut_short(content.name, content.size, at + size)
    return _samples(data, coding, width).reshape(-1, channels)


def _samples(data: bytes, coding: int, width: int) -> Any:
    if coding == _FLOAT:
        return np.frombuffer(data, f"<f{width}")
    if width == 1:
        return (np.frombuffer(data, np.uint8).astype(np.int16) - 128) << 8
    if width == 2:
        return np.frombuffer(data, "<i2").astype(np.int16, copy=False)
    if width == 3:
        whole = np.ndarray(len(data) // 3, "<i4", data, strides=(3,)) & ~0xFF
    else:
        whole = np.frombuffer(data, "<i4")
    return np.multiply(whole, 2.0**-31, dtype=np.float32)
