"""The geometry that a picture can undergo, and what each edit does to H x W (x C) pixels."""

import math
from collections.abc import Sequence
from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from pipelines.core import torch_pixels
from pipelines.core.protocols import Array

Interpolation: TypeAlias = Literal["bilinear", "bicubic", "lanczos", "nearest"]
Matrix: TypeAlias = tuple[float, float, float, float, float, float]

# The radius of each filter, in pixels of the smaller picture.
_REACH = {"nearest": 1, "bilinear": 1, "bicubic": 2, "lanczos": 3}


class Resize(NamedTuple):
    height: int
    width: int
    interpolation: Interpolation = "bilinear"


class Crop(NamedTuple):
    """What lies outside the picture becomes black, or `mask_fill` in a mask."""

    top: int
    left: int
    height: int
    width: int
    mask_fill: int = 0


class Flip(NamedTuple):
    axis: int


class Warp(NamedTuple):
    """Each pixel takes the nearest to the point that `matrix` gives for its x, y and 1."""

    matrix: Matrix
    mask_fill: int = 0


Edit = Resize | Crop | Flip | Warp

_MIRROR = Flip(1)


def size_after(size: tuple[int, int], edits: tuple[Edit, ...]) -> tuple[int, int]:
    for edit in reversed(edits):
        if isinstance(edit, (Resize, Crop)):
            return edit.height, edit.width
    return size


def rows_needed(height: int, edits: tuple[Edit, ...]) -> int:
    """How many rows from the top of a picture so high can show in the result."""
    if not edits:
        return height
    edit, later = edits[0], edits[1:]
    if isinstance(edit, Crop):
        return min(max(edit.top + rows_needed(edit.height, later), 0), height)
    if isinstance(edit, Resize):
        shown = math.ceil(rows_needed(edit.height, later) * height / edit.height)
        return min(shown + filter_reach(height, edit), height)
    return rows_needed(height, later) if edit == _MIRROR else height


def filter_reach(height: int, resize: Resize) -> int:
    """Over how many rows of a picture so high a resized row blends, to either side."""
    return math.ceil(_REACH[resize.interpolation] * max(height / resize.height, 1))


def enlarged(edit: Edit, factor: int) -> Edit:
    """The same crop or resize, for a picture with `factor` times as many pixels a side."""
    if isinstance(edit, Crop):
        top, left, height, width = (number * factor for number in edit[:4])
        return Crop(top, left, height, width, edit.mask_fill)
    assert isinstance(edit, Resize)
    return edit._replace(height=edit.height * factor, width=edit.width * factor)


def edited(pixels: Array, edits: Sequence[Edit], is_mask: bool) -> Array:
    """It may be a view of `pixels`."""
    remaining = list(reversed(edits))
    while remaining:
        edit = remaining.pop()
        if isinstance(edit, Flip):
            pixels = _flip(pixels, edit)
        elif isinstance(edit, Crop):
            pixels = _crop(pixels, edit, edit.mask_fill if is_mask else 0)
        elif isinstance(edit, Warp):
            pixels = _warp(pixels, edit, edit.mask_fill if is_mask else 0)
        elif pixels.shape[:2] == edit[:2]:
            continue
        elif is_mask or edit.interpolation == "nearest":
            pixels = _nearest(pixels, edit)
        elif edit.interpolation == "lanczos":
            pixels = _lanczos(pixels, edit)
        elif remaining[-1:] == [_MIRROR]:
            remaining.pop()
            pixels = _by_torch(pixels, edit, mirror=True)
        else:
            pixels = _by_torch(pixels, edit, mirror=False)
    return pixels


def part_resized(pixels: Array, box: tuple[float, float, float, float], size: Resize) -> Array:
    """Of H x W x C bytes. `box` has the left, top, right and bottom, which may be fractions."""
    method = Image.Resampling[size.interpolation.upper()]
    resized = to_pillow(pixels).resize((size.width, size.height), method, box)
    return np.array(resized).reshape(size.height, size.width, -1)


def to_pillow(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


def _flip(pixels: Array, flip: Flip) -> Array:
    is_picture = pixels.dtype == np.uint8 and pixels.ndim == 3 and pixels.size > 0
    if flip == _MIRROR and is_picture:
        return torch_pixels.mirrored(pixels)
    return np.flip(pixels, flip.axis)


def _crop(pixels: Array, crop: Crop, fill: int) -> Array:
    top, left = max(crop.top, 0), max(crop.left, 0)
    inside = pixels[top : max(crop.top + crop.height, 0), left : max(crop.left + crop.width, 0)]
    if inside.shape[:2] == (crop.height, crop.width):
        return inside
    dtype = np.int64 if fill else pixels.dtype
    padded = np.full((crop.height, crop.width, *pixels.shape[2:]), fill, dtype)
    padded[top - crop.top :, left - crop.left :][: inside.shape[0], : inside.shape[1]] = inside
    return padded


def _warp(pixels: Array, warp: Warp, fill: int) -> Array:
    """Pillow moves the pixels' numbers, so values of any type move as those of a picture do."""
    height, width = pixels.shape[:2]
    numbers = Image.fromarray(np.arange(height * width, dtype=np.int32).reshape(height, width))
    taken = np.asarray(
        numbers.transform(numbers.size, Image.Transform.AFFINE, warp.matrix, fillcolor=-1)
    )
    warped: Array = pixels.reshape(height * width, *pixels.shape[2:])[taken]
    warped = warped.astype(np.int64) if fill else warped
    warped[taken < 0] = fill
    return warped


def _nearest(pixels: Array, size: Resize) -> Array:
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(pixels.shape[:2], (size.height, size.width), strict=True)
    )
    picked: Array = pixels[rows][:, columns]
    return picked


def _by_torch(pixels: Array, size: Resize, mirror: bool) -> Array:
    if pixels.dtype in (np.uint8, np.float32, np.float64):
        return torch_pixels.resized(pixels, size[:2], size.interpolation, mirror)
    return as_type(_by_torch(pixels.astype(np.float32), size, mirror), pixels.dtype)


def _lanczos(pixels: Array, size: Resize) -> Array:
    """Pillow takes bytes in three channels, and anything else as one plane of floats at a time."""
    if pixels.dtype == np.uint8 and pixels.shape[2:] == (3,):
        return part_resized(pixels, (0, 0, pixels.shape[1], pixels.shape[0]), size)
    planes = np.atleast_3d(pixels).transpose(2, 0, 1).astype(np.float32)
    resized = [
        Image.fromarray(plane).resize((size.width, size.height), Image.Resampling.LANCZOS)
        for plane in planes
    ]
    values = np.dstack(list(map(np.asarray, resized))).reshape(*size[:2], *pixels.shape[2:])
    return as_type(values, pixels.dtype)


def as_type(values: Array, dtype: np.dtype[np.generic]) -> Array:
    """Floats as the nearest numbers of a type. A sharp filter may overshoot its range."""
    if dtype.kind != "f":
        low, high = (
            (0, 1) if dtype.kind == "b" else (np.iinfo(dtype.str).min, np.iinfo(dtype.str).max)
        )
        values = values.round().clip(low, high)
    return values.astype(dtype, copy=False)
