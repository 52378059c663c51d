"""Transforms that resize, crop and flip. They only note their edits on deferred images."""

import math
from typing import Any, TypeAlias

import pydantic

from pipelines.components.options import OptionError, Positive, Share
from pipelines.components.registry import register
from pipelines.core.columns import as_numbers
from pipelines.core.declared import Plane
from pipelines.core.deferred_image import Crop, DeferredImage, Edit, Flip, Resize
from pipelines.core.deferred_video import DeferredVideo
from pipelines.core.errors import SampleError
from pipelines.core.protocols import BuiltIn, Columns
from pipelines.core.work import Work
from pipelines.transforms.box_geometry import BoxFields
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields, has_channels_first, is_mask
from pipelines.transforms.visual_fields import DEFERRED_KINDS, as_video, is_clip, visual_fields

Size: TypeAlias = Positive | tuple[Positive, Positive]
Bounds: TypeAlias = tuple[pydantic.PositiveFloat, pydantic.PositiveFloat]


class _Geometric(BuiltIn):
    """Draws once for a sample, and edits its pictures, clips, masks and boxes alike."""

    work = Work.NATIVE
    takes_deferred = DEFERRED_KINDS
    _draws_needed = 0
    _needs_one_size = True
    _fields: Fields

    @property
    def cacheable(self) -> bool:
        return not self._draws_needed

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        raise NotImplementedError

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        boxes = BoxFields(columns)
        names = visual_fields(columns, boxes.without(self._fields))
        under_boxes, moves = boxes.picture_among(names, self._fields), []
        images = {name: [_deferred(name, value) for value in columns[name]] for name in names}
        for position, drawn in enumerate(draws.uniform(self._draws_needed).tolist()):
            sizes = {name: images[name][position].size for name in names}
            if self._needs_one_size and len(set(sizes.values())) > 1:
                raise SampleError(
                    position,
                    f"one crop cannot fit fields of different sizes: {sizes}.\n"
                    "Scale them to one size first, or choose some with the `fields` option.",
                )
            for name, size in sizes.items():
                try:
                    edits = self._edits(*size, drawn)
                except _TooSmall as error:
                    raise SampleError(position, str(error)) from None
                images[name][position] = images[name][position].then(*edits)
                if name == under_boxes:
                    moves.append((size, edits))
        return {**columns, **images, **(boxes.moved(moves) if moves else {})}


@register.transform("scale")
class Scale(_Geometric):
    """Resizes with antialiasing: the shorter side to `size`, or the picture to `[h, w]`."""

    _needs_one_size = False

    def __init__(self, size: Size, fields: Fields = None) -> None:
        self._size, self._fields = size, fields

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        if not isinstance(self._size, int):
            return (Resize(*self._size),)
        shorter = min(height, width)
        return (Resize(self._size * height // shorter, self._size * width // shorter),)


class _TooSmall(Exception):
    pass


class _FixedCrop(_Geometric):
    def __init__(
        self, size: Size, pad: bool = False, mask_fill: int = 0, fields: Fields = None
    ) -> None:
        self._size, self._pad, self._mask_fill, self._fields = _pair(size), pad, mask_fill, fields

    def _start(self, spare: int, draws: list[float], axis: int) -> int:
        """Where the crop starts on an axis. `spare` is negative where it overhangs."""
        raise NotImplementedError

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        spare = height - self._size[0], width - self._size[1]
        if min(spare) < 0 and not self._pad:
            raise _TooSmall(
                f"the picture is {height} x {width}, smaller than the crop of {self._size[0]} x "
                f"{self._size[1]}.\nScale it up first, or give the crop the option pad=true."
            )
        top, left = self._start(spare[0], draws, 0), self._start(spare[1], draws, 1)
        return (Crop(top, left, *self._size, self._mask_fill),)


@register.transform("center_crop")
class CenterCrop(_FixedCrop):
    """Cuts `size` from the middle. With `pad`, a smaller picture gets a black border."""

    def _start(self, spare: int, draws: list[float], axis: int) -> int:
        return round(spare / 2) if spare >= 0 else -(-spare // 2)


@register.transform("random_crop")
class RandomCrop(_FixedCrop):
    """Cuts `size` from a random place. With `pad`, a smaller picture gets a black border."""

    _draws_needed = 2

    def _start(self, spare: int, draws: list[float], axis: int) -> int:
        return min(spare, 0) + int(draws[axis] * (abs(spare) + 1))


@register.transform("random_resized_crop")
class RandomResizedCrop(_Geometric):
    """Cuts a random share (`scale`) of the area with a random `ratio`, and resizes to `size`."""

    _ATTEMPTS = 10
    _draws_needed = 2 + 2 * _ATTEMPTS

    def __init__(
        self,
        size: Size,
        scale: Bounds = (0.08, 1.0),
        ratio: Bounds = (3 / 4, 4 / 3),
        fields: Fields = None,
    ) -> None:
        for option, (low, high) in (("scale", scale), ("ratio", ratio)):
            if low > high:
                raise OptionError(f"{option} is [{low}, {high}].\nPut the smaller bound first.")
        self._size, self._scale, self._ratio, self._fields = _pair(size), scale, ratio, fields

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        (least, most), (narrowest, widest) = self._scale, self._ratio
        for for_area, for_ratio in zip(draws[2::2], draws[3::2], strict=True):
            area = height * width * (least + for_area * (most - least))
            ratio = narrowest * (widest / narrowest) ** for_ratio
            high, wide = round(math.sqrt(area / ratio)), round(math.sqrt(area * ratio))
            if 0 < high <= height and 0 < wide <= width:
                top, left = int(draws[0] * (height - high + 1)), int(draws[1] * (width - wide + 1))
                return Crop(top, left, high, wide), Resize(*self._size)
        high = max(1, min(height, round(width / narrowest)))
        wide = max(1, min(width, round(height * widest)))
        return Crop((height - high) // 2, (width - wide) // 2, high, wide), Resize(*self._size)


@register.transform("random_flip")
class RandomFlip(_Geometric):
    """Mirrors with probability `p`: left to right, or top to bottom if `vertical`."""

    _draws_needed = 1
    _needs_one_size = False

    def __init__(self, p: Share = 0.5, vertical: bool = False, fields: Fields = None) -> None:
        self._p, self._axis, self._fields = p, 0 if vertical else 1, fields

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        return (Flip(self._axis),) if draws[0] < self._p else ()


def _pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def _deferred(name: str, value: Any) -> DeferredImage | DeferredVideo:
    if isinstance(value, DeferredImage):
        return value
    if is_clip(value):
        return as_video(value)
    pixels = as_numbers(value)
    channels_first = has_channels_first(pixels)
    pixels = pixels.transpose(1, 2, 0) if channels_first else pixels
    image = DeferredImage(pixels.shape, lambda _: pixels, (), is_mask(name, pixels), channels_first)
    return image._replace(declared=type(value)) if isinstance(value, Plane) else image
