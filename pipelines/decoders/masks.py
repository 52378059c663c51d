"""The `mask` decoder."""

from functools import partial
from typing import Any

import numpy as np
from PIL import Image

from pipelines.components.options import Level, OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.content import Content
from pipelines.core.declared import Mask
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, BuiltIn
from pipelines.core.work import Work
from pipelines.decoders.images import MAX_PIXELS, class_numbers, open_mask, open_picture, pixels_of
from pipelines.decoders.pictures import as_picture

_LIST_THE_COLORS = "List the colour of each class in the decoder's option `colors`."


@register.decoder("mask")
class MaskDecoder(BuiltIn):
    """A segmentation mask, as H x W int64 class numbers.

    ```yaml
    decode: {mask: {colors: [[0, 0, 0], [128, 0, 0]]}}
    ```

    The field counts as a mask whatever it is called: it is resized to the nearest pixel, and
    `to_tensor` leaves it as it is. In a Dataset's tuple, declare a mask with `decode: {"1": {type:
    mask}}`.

    Args:
        colors: The RGB colour of each class, in order. Without it, the classes are the stored
            values of a grey or palette image.
        max_pixels: Refuses a larger mask before decoding it.
    """

    work = Work.NATIVE

    def __init__(
        self,
        colors: list[tuple[Level, Level, Level]] | None = None,
        max_pixels: Positive = MAX_PIXELS,
    ) -> None:
        if colors is not None and (not colors or len(set(colors)) < len(colors)):
            raise OptionError(
                "colors is empty or repeats one.\nList the colour of each class once."
            )
        self._max_pixels = max_pixels
        self._codes = None if colors is None else _codes_of(np.array(colors, np.uint8))

    def __call__(self, content: Content) -> DeferredImage:
        name, data = content.name, content.read()
        if self._codes is None:
            return open_mask(name, data, self._max_pixels, _LIST_THE_COLORS)._replace(declared=Mask)
        picture = open_picture(name, data, "rgb", False, self._max_pixels)
        decode = partial(self._decode_colors, name, picture)
        return DeferredImage(picture.size, decode, is_mask=True, declared=Mask)

    def from_value(self, value: Any) -> DeferredImage:
        if isinstance(value, DeferredImage) and value.is_mask:
            return value._replace(declared=Mask)
        name, numbers = "The mask", None if isinstance(value, Image.Image) else as_numbers(value)
        if self._codes is not None:
            classes = self._classes_of(name, pixels_of(name, as_picture(value), "rgb"))
        elif is_numeric(numbers):
            classes = class_numbers(name, np.asarray(numbers), _LIST_THE_COLORS)
        else:
            classes = class_numbers(name, np.array(as_picture(value)), _LIST_THE_COLORS)
        return DeferredImage.of(classes)._replace(is_mask=True, declared=Mask)

    def _decode_colors(self, name: str, picture: DeferredImage, factor: int) -> Array:
        return self._classes_of(name, picture.realise())

    def _classes_of(self, name: str, pixels: Array) -> Array:
        assert self._codes is not None
        codes, order = _codes_of(pixels), np.argsort(self._codes)
        classes: Array = order.take(self._codes[order].searchsorted(codes), mode="clip")
        if (unknown := self._codes[classes] != codes).any():
            row, column = np.argwhere(unknown)[0]
            raise DataError(
                f"{name} has the colour {pixels[row, column].tolist()} in row {row}, column "
                f"{column}, which is not in `colors`.\nAdd it there. A mask that was saved as a "
                "JPEG or resized smoothly has colours between those of its classes."
            )
        return classes


def _codes_of(colors: Array) -> Array:
    red, green, blue = (colors[..., at].astype(np.int32) for at in range(3))
    codes: Array = red << 16 | green << 8 | blue
    return codes
