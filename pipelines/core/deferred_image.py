"""A picture that is not decoded yet, with the geometry that is to be applied to it.

Sources make these and geometric transforms edit their numbers. Knowing the final size before
decoding lets a JPEG be decoded at a half, a quarter or an eighth of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from PIL import Image

from pipelines.core.declared import Plane
from pipelines.core.protocols import Array, Column

# A reduced JPEG is box-filtered. With this much left to shrink and this many pixels a side,
# photographs end within half a level of a full decoding; with 1.5 left they differ by one.
_SPARE_DETAIL = 2.9
_FEWEST_PIXELS = 256


class Resize(NamedTuple):
    height: int
    width: int


class Crop(NamedTuple):
    """What lies outside the picture becomes black, or `mask_fill` in a mask."""

    top: int
    left: int
    height: int
    width: int
    mask_fill: int = 0


class Flip(NamedTuple):
    axis: int


Edit = Resize | Crop | Flip


class DeferredImage(NamedTuple):
    stored_shape: tuple[int, ...]
    """Before the edits: height, width and, unless it is a single plane, channels."""
    decode: Callable[[int], Array]
    """Gives H x W x C pixels (a mask: H x W), smaller by 1 or by one of `reductions`."""
    reductions: tuple[int, ...] = ()
    is_mask: bool = False
    channels_first: bool = False
    """Whether `realise` gives C x H x W, as the array that this was made from was."""
    edits: tuple[Edit, ...] = ()
    declared: type[Plane] | None = None
    """The class of the array that `realise` gives, if that is no plain one."""

    @classmethod
    def of(cls, pixels: Array) -> "DeferredImage":
        """Pixels that are at hand, marked as a picture."""
        return cls(pixels.shape, lambda _: pixels)

    @property
    def size(self) -> tuple[int, int]:
        for edit in reversed(self.edits):
            if not isinstance(edit, Flip):
                return edit.height, edit.width
        return self.stored_shape[0], self.stored_shape[1]

    @property
    def shape(self) -> tuple[int, ...]:
        channels = self.stored_shape[2:]
        if self.channels_first:
            return *channels, *self.size
        return *self.size, *channels

    def then(self, *edits: Edit) -> "DeferredImage":
        return self._replace(edits=self.edits + edits)

    def realise(self) -> Array:
        pixels, edits = self._decoded()
        for edit in edits:
            if isinstance(edit, Flip):
                pixels = np.flip(pixels, edit.axis)
            elif isinstance(edit, Crop):
                pixels = _crop(pixels, edit, edit.mask_fill if self.is_mask else 0)
            elif pixels.shape[:2] != edit:
                pixels = _nearest(pixels, edit) if self.is_mask else _bilinear(pixels, edit)
        if self.is_mask:
            pixels = pixels.astype(np.int64)
        pixels = pixels.transpose(2, 0, 1) if self.channels_first else pixels
        return pixels.view(self.declared) if self.declared else pixels

    def _decoded(self) -> tuple[Array, tuple[Edit, ...]]:
        """The smallest decoding that the edits allow, and the edits that it still needs."""
        height, width = self.stored_shape[:2]
        box, edits = Crop(0, 0, height, width), self.edits
        if edits and isinstance(edits[0], Crop) and _within(edits[0], height, width):
            box, edits = edits[0], edits[1:]
        if not edits or not isinstance(target := edits[0], Resize):
            return self.decode(1), self.edits
        shrinkage = min(box.height / target.height, box.width / target.width)
        limit = min(shrinkage / _SPARE_DETAIL, min(box.height, box.width) / _FEWEST_PIXELS)
        factor = max((factor for factor in self.reductions if factor <= limit), default=1)
        pixels = self.decode(factor)
        if factor == 1:
            return pixels, self.edits
        if not any(number % factor for number in box[:4]):
            return pixels, (Crop(*(number // factor for number in box[:4])), *edits)
        # Rounding the box would shift the picture, and only Pillow takes a fractional one.
        edges = (box.left, box.top, box.left + box.width, box.top + box.height)
        left, top, right, bottom = (edge / factor for edge in edges)
        picture = Image.fromarray(pixels[..., 0] if pixels.shape[2] == 1 else pixels)
        resized = picture.resize(
            target[::-1], Image.Resampling.BILINEAR, (left, top, right, bottom)
        )
        return np.array(resized).reshape(*target, -1), edits[1:]


def holds_images(column: Column) -> bool:
    return isinstance(column, list) and bool(column) and isinstance(column[0], DeferredImage)


def _within(crop: Crop, height: int, width: int) -> bool:
    return 0 <= crop.top <= height - crop.height and 0 <= crop.left <= width - crop.width


def _crop(pixels: Array, crop: Crop, fill: int) -> Array:
    top, left = max(crop.top, 0), max(crop.left, 0)
    inside = pixels[top : crop.top + crop.height, left : crop.left + crop.width]
    if inside.shape[:2] == (crop.height, crop.width):
        return inside
    dtype = np.int64 if fill else pixels.dtype
    padded = np.full((crop.height, crop.width, *pixels.shape[2:]), fill, dtype)
    padded[top - crop.top :, left - crop.left :][: inside.shape[0], : inside.shape[1]] = inside
    return padded


def _nearest(pixels: Array, size: Resize) -> Array:
    rows, columns = (
        (2 * np.arange(new) + 1) * old // (2 * new)
        for old, new in zip(pixels.shape[:2], size, strict=True)
    )
    picked: Array = pixels[rows][:, columns]
    return picked


def _bilinear(pixels: Array, size: Resize) -> Array:
    import torch

    exact = pixels.dtype in (np.uint8, np.float32, np.float64)
    source = np.require(pixels, pixels.dtype if exact else np.float32, ["C", "W"])
    # A batch of one with channels last is the layout that torch has vector code for.
    batch = torch.from_numpy(source.reshape(1, *pixels.shape[:2], -1)).permute(0, 3, 1, 2)
    resized = torch.nn.functional.interpolate(batch, tuple(size), mode="bilinear", antialias=True)
    result: Array = resized.numpy()[0].transpose(1, 2, 0).reshape(*size, *pixels.shape[2:])
    if exact:
        return result
    return (result if pixels.dtype.kind == "f" else result.round()).astype(pixels.dtype)
