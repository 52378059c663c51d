"""A picture that is not decoded yet, with the geometry that is to be applied to it.

Sources make these and geometric transforms edit their numbers. Knowing the final size before
decoding lets a JPEG be decoded at a half, a quarter or an eighth of its own, and only as far down
as its crop reaches.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pipelines.core.declared import Plane
from pipelines.core.edits import (
    Crop,
    Edit,
    Resize,
    edited,
    filter_reach,
    part_resized,
    rows_needed,
    size_after,
)
from pipelines.core.protocols import Array, Column

# A reduced JPEG is box-filtered. With this much left to shrink and this many pixels a side,
# photographs end within half a level of a full decoding; with 1.5 left they differ by one.
_SPARE_DETAIL = 2.9
_FEWEST_PIXELS = 256


class DeferredImage(NamedTuple):
    stored_shape: tuple[int, ...]
    """Before the edits: height, width and, unless it is a single plane, channels."""
    decode: Callable[..., Array]
    """Gives H x W x C pixels (a mask: H x W), smaller by 1 or by one of `reductions`."""
    reductions: tuple[int, ...] = ()
    is_mask: bool = False
    channels_first: bool = False
    """Whether `realise` gives C x H x W, as the array that this was made from was."""
    edits: tuple[Edit, ...] = ()
    declared: type[Plane] | None = None
    """The class of the array that `realise` gives, if that is no plain one."""
    stops_early: bool = False
    """Whether `decode` also takes the number of rows that are needed, from the top."""

    @classmethod
    def of(cls, pixels: Array) -> "DeferredImage":
        """Pixels that are at hand, marked as a picture."""
        return cls(pixels.shape, lambda _: pixels)

    @property
    def size(self) -> tuple[int, int]:
        return size_after((self.stored_shape[0], self.stored_shape[1]), self.edits)

    @property
    def shape(self) -> tuple[int, ...]:
        channels = self.stored_shape[2:]
        if self.channels_first:
            return *channels, *self.size
        return *self.size, *channels

    def then(self, *edits: Edit) -> "DeferredImage":
        return self._replace(edits=self.edits + edits) if edits else self

    def with_pixels(self, pixels: Array) -> "DeferredImage":
        """The same kind of picture, with these H x W (x C) pixels and no edit pending."""
        return self._replace(
            stored_shape=pixels.shape,
            decode=lambda _: pixels,
            reductions=(),
            edits=(),
            stops_early=False,
        )

    def pixels(self) -> Array:
        """As `realise`, but a plain array with any channels last."""
        return np.asarray(self._replace(channels_first=False).realise())

    def realise(self) -> Array:
        pixels = edited(*self._decoded(), self.is_mask)
        if self.is_mask:
            pixels = pixels.astype(np.int64)
        pixels = pixels.transpose(2, 0, 1) if self.channels_first else pixels
        return pixels.view(self.declared) if self.declared else pixels

    def _decoded(self) -> tuple[Array, tuple[Edit, ...]]:
        """The smallest decoding that the edits allow, and the edits that it still needs."""
        if not self.reductions:
            return self._needed_rows(1), self.edits
        height, width = self.stored_shape[:2]
        box, edits = Crop(0, 0, height, width), self.edits
        if edits and isinstance(edits[0], Crop) and _within(edits[0], height, width):
            box, edits = edits[0], edits[1:]
        target = edits[0] if edits else None
        if not isinstance(target, Resize) or target.interpolation == "nearest":
            return self._needed_rows(1), self.edits
        shrinkage = min(box.height / target.height, box.width / target.width)
        limit = min(shrinkage / _SPARE_DETAIL, min(box.height, box.width) / _FEWEST_PIXELS)
        factor = max((factor for factor in self.reductions if factor <= limit), default=1)
        if factor == 1:
            return self._needed_rows(1), self.edits
        # Under a fractional box, the filter also reads what lies around it.
        pixels = self._needed_rows(factor, filter_reach(box.height, target))
        if not any(number % factor for number in box[:4]):
            return pixels, (Crop(*(number // factor for number in box[:4])), *edits)
        # Rounding the box would shift the picture, and only Pillow takes a fractional one.
        edges = (box.left, box.top, box.left + box.width, box.top + box.height)
        left, top, right, bottom = (edge / factor for edge in edges)
        return part_resized(pixels, (left, top, right, bottom), target), edits[1:]

    def _needed_rows(self, factor: int, margin: int = 0) -> Array:
        if not (self.stops_early and self.edits):
            return self.decode(factor)
        rows = rows_needed(self.stored_shape[0], self.edits) + margin
        return self.decode(factor, -(-rows // factor))


def holds_images(column: Column) -> bool:
    return isinstance(column, list) and bool(column) and isinstance(column[0], DeferredImage)


def _within(crop: Crop, height: int, width: int) -> bool:
    return 0 <= crop.top <= height - crop.height and 0 <= crop.left <= width - crop.width
