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
    """An image file, as H x W x C uint8.

    ```yaml
    decode: {image: {}, sketch: {type: image, color: gray}}
    ```

    JPEG, PNG, WebP, BMP, GIF, TIFF, AVIF, JPEG 2000 and PPM are recognised by their content. EXIF
    rotation is applied, unless the EXIF data cannot be read. The first image that loses frames,
    transparency or bits gives a warning, until the option for that is set.

    Args:
        color: The channels of each image.
        alpha: What becomes of transparent pixels. By default alpha is dropped, as in torchvision's
            `ImageFolder`. `white` and `black` lay the image on that colour, and `color: rgba` keeps
            alpha.
        frames: `first` confirms that only the first page or frame is wanted. The `array` and
            `video` decoders read all.
        white_level: The stored value that becomes 255, such as 4095 for 12-bit grey. Higher values
            are white too. By default it is 65535 for 16 bits and 1 for floats. For 32-bit integers
            it is 255 if no value is higher, and else 65535.
        exif: For a rotated image with a mask or boxes. `apply` confirms that those were drawn on
            the upright image. `ignore` leaves it unrotated, for annotations that were drawn on the
            stored pixels. A TIFF is always rotated.
        reduced_decoding: Decodes a large JPEG at a reduced size if the transforms shrink it anyway.
            See docs/reference/geometry.md#large-jpegs.
        max_pixels: Refuses a larger image before decoding it. Beyond 178 million, raise
            `PIL.Image.MAX_IMAGE_PIXELS` too.
    """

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
        return DeferredImage.of(pixels_of("The image", picture, self._color, 1, self._conversion))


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
        f"a {kind} is no image.\nGive the decoder paths, bytes, PIL images or H x W x C uint8."
    )
