"""The `random_erasing` transform."""

from typing import Any, Literal

import numpy as np

from pipelines.components.options import OptionError, Share
from pipelines.components.registry import register
from pipelines.core.protocols import Array, Columns
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import (
    Bounds,
    PictureTransform,
    drawn_sides,
    require_rising,
)
from pipelines.transforms.photographs import channels_last, writable_photographs

_ATTEMPTS = 10


@register.transform("random_erasing")
class RandomErasing(PictureTransform):
    """Erases a random rectangle of images of any type.

    Args:
        p: The probability.
        scale: The least and the most of the area to erase.
        ratio: The least and the most height over width.
        value: A number, or one for each channel. `random` is normal noise for floats, and any
            levels for integers.
        fields: By default the images.
    """

    _draws_needed = 4 + 2 * _ATTEMPTS

    def __init__(
        self,
        p: Share = 0.5,
        scale: tuple[Share, Share] = (0.02, 0.33),
        ratio: Bounds = (0.3, 3.3),
        value: float | list[float] | Literal["random"] = 0,
        fields: Fields = None,
    ) -> None:
        require_rising(scale=scale, ratio=ratio)
        self._p, self._scale, self._ratio, self.value, self.fields = p, scale, ratio, value, fields

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        pictures = writable_photographs(columns, self.fields)
        for position, drawn in enumerate(draws.uniform(self._draws_needed).tolist()):
            chance, noise, *rest = drawn
            for name, column in pictures.items() if chance < self._p else ():
                pixels = channels_last(column[position])
                rows, across = self._rectangle(pixels.shape[-3], pixels.shape[-2], rest)
                part = pixels[..., rows, across, :]
                part[...] = self._filling(name, part.shape[-3:], part.dtype, noise)
        return columns | pictures

    def _rectangle(self, height: int, width: int, draws: list[float]) -> tuple[slice, slice]:
        for high, wide in drawn_sides(height * width, self._scale, self._ratio, draws[2:]):
            if high < height and wide < width:
                top, left = int(draws[0] * (height - high + 1)), int(draws[1] * (width - wide + 1))
                return slice(top, top + high), slice(left, left + wide)
        return slice(0), slice(0)

    def _filling(
        self, name: str, shape: tuple[int, ...], dtype: np.dtype[Any], draw: float
    ) -> Array:
        if self.value == "random":
            rng = np.random.default_rng(int(draw * 2**53))
            if dtype.kind == "f":
                return rng.standard_normal(shape, np.float32)
            return rng.integers(0, np.iinfo(dtype).max, shape, dtype, endpoint=True)
        value = np.atleast_1d(self.value)
        if len(value) not in (1, shape[2]) or (
            dtype.kind != "f" and (value.astype(np.int64).astype(dtype) != value).any()
        ):
            raise OptionError(
                f'value is {self.value}, but "{name}" has {shape[2]} channels of {dtype}.\n'
                "Give one value that these can hold, or one for each."
            )
        return value
