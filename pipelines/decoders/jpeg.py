"""Decodes a JPEG with libjpeg-turbo: at a fraction of its size, and no further down than needed."""

from collections.abc import Iterator

import numpy as np
import simplejpeg

from pipelines.core.protocols import Array

CHANNELS = {"rgb": 3, "gray": 1, "rgba": 4}

_START_OF_SCAN, _RESTART_INTERVAL, _SEQUENTIAL_FRAMES = 0xDA, 0xDD, (0xC0, 0xC1)
# Colour may be stored at half the size, and a row's is then blended with that of the next.
_ROWS_OF_CONTEXT = 4
_ROWS_WORTH_SPARING = 16
_REST_OF_THE_SCAN = "extraneous bytes before marker 0xd9"


def decode_jpeg(
    data: bytes, color: str, size: tuple[int, int], factor: int = 1, rows: int | None = None
) -> Array:
    """`size` is the stored one. Below the first `rows`, the result may hold anything.

    A flaw is a ValueError.
    """
    height, width = (-(-side // factor) for side in size)
    pixels = np.empty((height, width, CHANNELS[color]), np.uint8)
    rows = height if rows is None else rows + _ROWS_OF_CONTEXT
    if rows <= height - _ROWS_WORTH_SPARING and (top := _with_height(data, rows * factor)):
        try:
            _decode_into(pixels[:rows], top, color, factor)
            return pixels
        except ValueError as error:
            # The first flaw is the one reported, so there is none in these rows, and no cut.
            if _REST_OF_THE_SCAN in str(error):
                return pixels
    _decode_into(pixels, data, color, factor)
    return pixels


def _decode_into(pixels: Array, data: bytes | bytearray, color: str, factor: int) -> None:
    # Asked for its own size, a picture of a few pixels would be decoded at a fraction of it.
    least = {"min_height": len(pixels), "min_width": pixels.shape[1]} if factor > 1 else {}
    simplejpeg.decode_jpeg(data, color, buffer=pixels.data, **least)


def _with_height(data: bytes, height: int) -> bytearray | None:
    """The decoder stops where the header says. None if it is progressive or has restarts."""
    offsets = dict(_segments(data))
    frame = next(filter(None, map(offsets.get, _SEQUENTIAL_FRAMES)), None)
    if frame is None or _RESTART_INTERVAL in offsets:
        return None
    edited = bytearray(data)
    edited[frame + 5 : frame + 7] = height.to_bytes(2)
    return edited


def segments_end(data: bytes) -> int:
    """Where the compressed pixels start."""
    return next((at for marker, at in _segments(data) if marker == _START_OF_SCAN), len(data))


def _segments(data: bytes) -> Iterator[tuple[int, int]]:
    """The marker and the offset of each, up to the first scan."""
    at, marker = 2, 0
    while marker not in (_START_OF_SCAN, 0xFF) and at + 1 < len(data) and data[at] == 0xFF:
        yield (marker := data[at + 1]), at
        at += 2 + int.from_bytes(data[at + 2 : at + 4])
