"""The `gaussian_blur` transform."""

import sys
from functools import partial

import numpy as np
import pydantic

from pipelines.components.options import OptionError, Positive, Share
from pipelines.components.registry import register
from pipelines.core.edits import as_type
from pipelines.core.protocols import Array
from pipelines.transforms.color.recoloring import Paint, Recoloring
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import Bounds, as_pair, between, require_rising

# The weights beyond this many sigmas add up to less than 1 in 100,000.
_REACH = 4.5


@register.transform("gaussian_blur")
class GaussianBlur(Recoloring):
    """Blurs images of any type, to within one level of torchvision.

    Args:
        kernel_size: One size, or `[width, height]`. By default as wide as `sigma` needs.
        sigma: The standard deviation, or the least and the most to draw it from.
        p: The probability.
        fields: By default the images.
    """

    _draws_needed = 2

    def __init__(
        self,
        kernel_size: Positive | tuple[Positive, Positive] | None = None,
        sigma: pydantic.PositiveFloat | Bounds = (0.1, 2.0),
        p: Share = 1.0,
        fields: Fields = None,
    ) -> None:
        sizes = as_pair(kernel_size) if kernel_size else ()
        if any(size % 2 == 0 for size in sizes):
            raise OptionError(f"kernel_size is {kernel_size}, and has no middle.\nMake it odd.")
        self._radii = [size // 2 for size in sizes] or [sys.maxsize] * 2
        self._sigma = sigma if isinstance(sigma, tuple) else (sigma, sigma)
        require_rising(sigma=self._sigma)
        self._p, self.fields = p, fields

    def _paint(self, draws: list[float]) -> Paint:
        sigma = between(self._sigma, draws[0])
        across, down = (min(radius, round(_REACH * sigma)) for radius in self._radii)
        return partial(_blurred, sigma, down, across)


def _blurred(sigma: float, down: int, across: int, pixels: Array) -> Array:
    """The picture is mirrored at its edges."""
    import torch

    borders = (down, down), (across, across), (0, 0)
    padded = np.pad(np.atleast_3d(pixels), borders, "reflect")
    # One plane with the channels side by side, in which a pixel's neighbours are so far apart.
    plane = torch.from_numpy(padded.astype(np.float32).reshape(1, 1, len(padded), -1))
    for radius, shape, apart in ((down, (-1, 1), 1), (across, (1, -1), padded.shape[2])):
        weights = np.exp(-0.5 * (np.arange(-radius, radius + 1) / sigma) ** 2)
        kernel = torch.from_numpy((weights / weights.sum()).astype(np.float32))
        plane = torch.conv2d(plane, kernel.reshape(1, 1, *shape), dilation=(1, apart))
    return as_type(plane.numpy().reshape(pixels.shape), pixels.dtype)
