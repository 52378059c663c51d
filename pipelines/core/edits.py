"""The geometry that a picture can undergo, and what each edit does to H x W (x C) pixels."""

from typing import Literal, NamedTuple, TypeAlias

import numpy as np
from PIL import Image

from pipelines.core.protocols import Array

Interpolation: TypeAlias = Literal["bilinear", "bicubic", "lanczos", "nearest"]
Matrix: TypeAlias = tuple[float, float, float, float, float, float]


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


def size_after(size: tuple[int, int], edits: tuple[Edit, ...]) -> tuple[int, int]:
    for edit in reversed(edits):
        if isinstance(edit, (Resize, Crop)):
            return edit.height, edit.width
    return size


def enlarged(edit: Edit, factor: int) -> Edit:
    """The same crop or resize, for a picture with `factor` times as many pixels a side."""
    if isinstance(edit, Crop):
        top, left, height, width = (number * factor for number in edit[:4])
        return Crop(top, left, height, width, edit.mask_fill)
    assert isinstance(edit, Resize)
    return edit._replace(height=edit.height * factor, width=edit.width * factor)


def edited(pixels: Array, edit: Edit, is_mask: bool) -> Array:
    """It may be a view of `pixels`."""
    if isinstance(edit, Flip):
        return np.flip(pixels, edit.axis)
    if isinstance(edit, (Crop, Warp)):
        fill = edit.mask_fill if is_mask else 0
        return _crop(pixels, edit, fill) if isinstance(edit, Crop) else _warp(pixels, edit, fill)
    if pixels.shape[:2] == edit[:2]:
        return pixels
    if is_mask or edit.interpolation == "nearest":
        return _nearest(pixels, edit)
    return _lanczos(pixels, edit) if edit.interpolation == "lanczos" else _by_torch(pixels, edit)


def part_resized(pixels: Array, box: tuple[float, float, float, float], size: Resize) -> Array:
    """Of H x W x C bytes. `box` has the left, top, right and bottom, which may be fractions."""
    method = Image.Resampling[size.interpolation.upper()]
    resized = to_pillow(pixels).resize((size.width, size.height), method, box)
    return np.array(resized).reshape(size.height, size.width, -1)


def to_pillow(pixels: Array) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[2:] == (1,) else pixels)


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


def _by_torch(pixels: Array, size: Resize) -> Array:
    import torch

    exact = pixels.dtype in (np.uint8, np.float32, np.float64)
    source = np.require(pixels, pixels.dtype if exact else np.float32, ["C", "W"])
    # A batch of one with channels last is the layout that torch has vector code for.
    batch = torch.from_numpy(source.reshape(1, *pixels.shape[:2], -1)).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(
        batch, size[:2], mode=size.interpolation, antialias=True
    )
    result: Array = resized.numpy()[0].transpose(1, 2, 0).reshape(*size[:2], *pixels.shape[2:])
    return result if exact else as_type(result, pixels.dtype)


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
