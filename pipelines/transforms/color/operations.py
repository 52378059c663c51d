"""Pillow's operations at given strengths, with the meanings that torchvision gives to those."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

import numpy as np
from PIL import Image, ImageChops, ImageEnhance, ImageOps

from pipelines.core.edits import to_pillow
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array

Operation: TypeAlias = Callable[[Image.Image], Image.Image]

ENHANCERS = {
    "brightness": ImageEnhance.Brightness,
    "contrast": ImageEnhance.Contrast,
    "saturation": ImageEnhance.Color,
    "sharpness": ImageEnhance.Sharpness,
}


def enhance(quality: str, factor: float) -> Operation:
    return lambda picture: ENHANCERS[quality](picture).enhance(factor)


def turn_hue(turns: float) -> Operation:
    def turned(picture: Image.Image) -> Image.Image:
        if picture.mode != "RGB":
            return picture
        shift = Image.new("HSV", picture.size, (int(turns * 255) % 256, 0, 0))
        return ImageChops.add_modulo(picture.convert("HSV"), shift).convert("RGB")

    return turned


def grayscale(picture: Image.Image) -> Image.Image:
    return picture.convert("L").convert(picture.mode)


def solarize(threshold: float) -> Operation:
    return partial(ImageOps.solarize, threshold=threshold)  # type: ignore[arg-type]


def applied(operations: Sequence[Operation], pixels: Array) -> Array:
    """To H x W (x C) bytes, or to the floats that `to_tensor` has made of such."""
    if pixels.shape[2:] not in ((), (1,), (3,)):
        raise DataError(
            f"the image has {pixels.shape[2]} channels, and colours need 1 or 3.\n"
            "Read it with color=rgb, or leave it out of the transform's `fields`."
        )
    picture = to_pillow(pixels if pixels.dtype == np.uint8 else _as_bytes(pixels))
    for operation in operations:
        picture = operation(picture)
    changed = np.asarray(picture).reshape(pixels.shape)
    return changed if pixels.dtype == np.uint8 else np.divide(changed, 255, dtype=pixels.dtype)


def _as_bytes(pixels: Array) -> Array:
    if pixels.dtype.kind == "f":
        levels = np.nan_to_num(pixels * 255).round().clip(0, 255)
        if np.allclose(pixels * 255, levels, rtol=0, atol=1e-3):
            return np.asarray(levels, np.uint8)
    raise NotEightBits(pixels.dtype)


class NotEightBits(Exception):
    """No sample is to blame for it, so none may be skipped."""
