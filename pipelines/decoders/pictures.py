"""The `image` decoder."""

from dataclasses import replace
from typing import Any

import numpy as np
from PIL import Image

from pipelines.components.options import Amount, Positive
from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.content import Content
from pipelines.core.context import Context
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.edits import to_pillow
from pipelines.core.errors import DataError
from pipelines.core.protocols import BuiltIn
from pipelines.core.work import Work
from pipelines.decoders.conversion import (
    Alpha,
    Conversion,
    Exif,
    FrameChoice,
    OncePerKind,
)
from pipelines.decoders.images import MAX_PIXELS, Color, open_picture, pixels_of
from pipelines.decoders.jpeg import CHANNELS


@register.decoder("image")
class ImageDecoder(BuiltIn):
    """H x W x C uint8, by the rules of the `images` source."""

    work = Work.NATIVE

    def __init__(
        self,
        context: Context,
        color: Color = "rgb",
        reduced_decoding: bool = True,
        max_pixels: Positive = MAX_PIXELS,
        frames: FrameChoice | None = None,
        alpha: Alpha | None = None,
        white_level: Amount | None = None,
        exif: Exif | None = None,
    ) -> None:
        self._color, self._reduce, self._max_pixels = color, reduced_decoding, max_pixels
        self._conversion = Conversion(frames, alpha, white_level, OncePerKind(context.doubt), exif)

    def expect_annotations(self) -> None:
        self._conversion = replace(self._conversion, is_annotated=True)

    def __call__(self, content: Content) -> DeferredImage:
        data = content.read()
        return open_picture(
            content.name, data, self._color, self._reduce, self._max_pixels, self._conversion
        )

    def from_value(self, value: Any) -> DeferredImage:
        if isinstance(value, DeferredImage) and value.shape[2:] == (CHANNELS[self._color],):
            return value
        picture = as_picture(value)
        return DeferredImage.of(pixels_of("The picture", picture, self._color, 1, self._conversion))


def as_picture(value: Any) -> Image.Image:
    """Of a value that is decoded already."""
    if isinstance(value, Image.Image):
        return value
    pixels = value.realise() if isinstance(value, DeferredImage) else as_numbers(value)
    if not is_numeric(pixels):
        kind = type(value).__name__
    elif pixels.dtype == np.uint8 and pixels.ndim == 3 and pixels.shape[2] <= 4:
        return to_pillow(pixels)
    elif pixels.dtype in (np.uint8, np.uint16) and pixels.ndim == 2:
        return Image.fromarray(pixels)
    else:
        kind = f"{pixels.dtype} array of the shape {pixels.shape}"
    raise DataError(
        f"a {kind} is no picture.\nGive the decoder paths, bytes, PIL images or H x W x C uint8."
    )
