"""For boxes that were drawn on a picture's pixels as stored, before its EXIF orientation."""

from contextlib import suppress

import numpy as np
from PIL import ExifTags

from pipelines.core.protocols import Array
from pipelines.decoders.images import SIDEWAYS, opened

_HEAD_BYTES = 1 << 16


def orientation_of(path: str, data: bytes) -> int:
    if data.startswith(b"\xff\xd8") and data.find(b"Exif\0\0", 0, _HEAD_BYTES) < 0:
        return 1
    if data.startswith(b"\x89PNG") and b"eXIf" not in data:
        return 1
    with opened(path, data) as picture, suppress(Exception):  # decoding tells of damaged EXIF
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
        return int(orientation) if orientation in range(1, 9) else 1
    return 1


def upright(corners: Array, orientation: int, size: tuple[int, int]) -> Array:
    """`size` is the height and width of the upright picture."""
    points = np.array(corners).reshape(-1, 2, 2)
    if orientation in SIDEWAYS:
        points = points[:, :, ::-1]
    if orientation in (2, 3, 6, 7):
        points[:, :, 0] = size[1] - points[:, ::-1, 0]
    if orientation in (3, 4, 7, 8):
        points[:, :, 1] = size[0] - points[:, ::-1, 1]
    return points.reshape(-1, 4)
