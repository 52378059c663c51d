"""Transforms that turn pixels into the floats that a model takes."""

from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core import buffers
from pipelines.core.columns import as_numbers
from pipelines.core.declared import Copies, Frames, PlanarVolume, Plane
from pipelines.core.deferred import realising
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.deferred_video import DeferredVideo
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.work import Work
from pipelines.transforms import volumes
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import (
    Fields,
    has_channels_first,
    image_fields,
    in_form_of,
    is_mask,
    named_fields,
    numbers_of,
    numeric_fields,
)
from pipelines.transforms.undecoded import refuse_undecoded
from pipelines.transforms.visual_fields import (
    DEFERRED_KINDS,
    as_video,
    declared_clips,
    has_planar_frames,
    is_clip,
    visual_fields,
)


@register.transform("to_tensor")
class ToTensor(BuiltIn):
    """Makes C x H x W float32 from 0 to 1 out of H x W x C integers.

    A video becomes T x C x H x W, and a volume C x D x H x W. Masks stay int64 class numbers. Other
    numbers become tensors without this transform.

    Args:
        fields: By default the images and masks.
    """

    work = Work.NATIVE
    takes_deferred = DEFERRED_KINDS

    def __init__(self, fields: Fields = None) -> None:
        self.fields = fields

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        _refuse_copies(columns, self.fields, "to_tensor")
        if names := volumes.declared_among(columns, self.fields):
            return columns | {name: _converted_volumes(name, columns[name]) for name in names}
        names = visual_fields(columns, self.fields, required=self.fields is not None)
        if not names:  # grey pictures without a channel axis, as MNIST is stored
            firsts = numeric_fields(columns, None)
            names = [n for n, v in firsts.items() if v.ndim == 2 and v.dtype == np.uint8]
        if not names:
            refuse_undecoded(columns, list(columns))
        return columns | {name: _converted(name, columns[name]) for name in names}


def _refuse_copies(columns: Columns, fields: Fields, transform: str) -> None:
    for name in columns if fields is None else named_fields(columns, fields):
        first = columns[name][0]
        if isinstance(first, Copies) and first.ndim > 2 and first.dtype != np.int64:
            raise OptionError(
                f'fields: "{name}" holds copies of a view that is no plain image.\n'
                f"Put {transform} into the `transforms` of that view."
            )


def _converted(name: str, column: Column) -> Column:
    if is_clip(column[0]):
        return _converted_clips(name, list(map(as_video, column)))
    if is_mask(name, as_numbers(column[0])):
        return [_pixels(value).astype(np.int64, copy=False) for value in column]
    # Each picture goes straight into the batch, while it is still in the processor's cache.
    batch, planes, all_fit = None, [], True
    for position, value in enumerate(column):
        pixels = np.atleast_3d(_pixels(value))
        turned = pixels.shape[2] > 4 and has_channels_first(pixels)
        pixels = pixels if turned else pixels.transpose(2, 0, 1)
        if batch is None:
            batch = buffers.empty((len(column), *pixels.shape), np.float32)
        fits = pixels.shape == batch.shape[1:]
        all_fit = all_fit and fits
        planes.append(batch[position] if fits else np.empty(pixels.shape, np.float32))
        _write_floats(pixels, planes[-1], position)
    kind = _plane_kind(column[0]) or np.ndarray
    return batch.view(kind) if all_fit and batch is not None else [p.view(kind) for p in planes]


def _converted_clips(name: str, clips: list[DeferredVideo]) -> Column:
    """T x C x H x W. Each frame goes straight from its decoder into the batch."""
    shapes = [
        (len(clip), clip.shape[1 if clip.channels_first else 3], *clip.size) for clip in clips
    ]
    batch: Column
    if len(set(shapes)) == 1:
        batch = buffers.empty((len(clips), *shapes[0]), np.float32).view(Frames)
    else:
        batch = [np.empty(shape, np.float32).view(Frames) for shape in shapes]
    for position, clip in enumerate(clips):
        out = np.asarray(batch[position])
        with realising(clip, name, position):
            for place, frame in clip.frames():
                planes = frame if clip.channels_first else frame.transpose(2, 0, 1)
                _write_floats(planes, out[place], position)
    return batch


def _write_floats(planes: Array, out: Array, position: int) -> None:
    if planes.itemsize == 1:  # a copy into planes and a plain pass beat one pass with strides
        planes = np.ascontiguousarray(planes)
    np.divide(planes, _white(planes, position), out=out, dtype=np.float32)


def _converted_volumes(name: str, column: Column) -> Column:
    if volumes.holds_classes(name):
        return [each if each.dtype.kind == "f" else each.astype(np.int64) for each in column]
    return [
        np.divide(volumes.planar(each), _white(each, position), dtype=np.float32, order="C")
        for position, each in enumerate(column)
    ]


def _plane_kind(value: Any) -> type[Plane] | None:
    if isinstance(value, DeferredImage):
        return value.declared
    return type(value) if isinstance(value, Plane) else None


def _pixels(value: Any) -> Array:
    if isinstance(value, DeferredImage):
        return value.realise()
    return value if isinstance(value, Plane) else np.asarray(as_numbers(value))


def _white(pixels: Array, position: int) -> int:
    if pixels.dtype.kind in "fb":
        return 1
    if pixels.dtype.kind == "u" and pixels.itemsize <= 2:
        return 255 if pixels.itemsize == 1 else 65535
    if pixels.min() < 0 or pixels.max() > 255:
        raise SampleError(
            position,
            f"to_tensor cannot tell which {pixels.dtype} value is white.\n"
            "Put a cast to uint16 or float32 before it.",
        )
    return 255


def _is_single_plane(value: Any) -> bool:
    """Such as a depth map, which the mean of the photograph beside it is not meant for."""
    return isinstance(value, Plane) and (value.ndim == 2 or 1 in (len(value), value.shape[-1]))


@register.transform("normalize")
class Normalize(BuiltIn):
    """Subtracts a mean and divides by a standard deviation. The defaults are ImageNet's.

    For a pretrained timm model, `timm.data.resolve_model_data_config(model)` gives these and its
    sizes. For `resnet18.a1_in1k`, scale to `int(224 / 0.95)` with `bicubic`, then crop the middle
    224. The tests check that it then predicts the same classes as through timm's transforms.

    Args:
        mean: One number, or one for each channel.
        std: Likewise.
        fields: By default the images, or else all floats.
    """

    work = Work.LIGHT

    def __init__(
        self,
        mean: float | tuple[float, ...] = (0.485, 0.456, 0.406),
        std: float | tuple[float, ...] = (0.229, 0.224, 0.225),
        fields: Fields = None,
    ) -> None:
        self.mean, self.std = np.atleast_1d(np.float32(mean), np.float32(std))  # type: ignore[arg-type]
        self._fields = fields
        if not self.std.all():
            raise OptionError("std holds 0, and nothing can be divided by that.")

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        _refuse_copies(columns, self._fields, "normalize")
        pictures = image_fields(columns, None, required=False) + declared_clips(columns)
        pictures += [
            n for n in volumes.declared_among(columns, None) if not volumes.holds_classes(n)
        ]
        usual = [name for name in pictures if not _is_single_plane(columns[name][0])] or pictures
        firsts = numeric_fields(columns, self._fields or usual or None)
        if self._fields is None:
            firsts = {n: v for n, v in firsts.items() if v.dtype.kind == "f"}
            if not firsts:
                refuse_undecoded(columns, list(columns))
                raise OptionError(
                    "fields: no field holds floats.\nPut to_tensor or cast before normalize."
                )
        normalized: Columns = {}
        for name, first in firsts.items():
            is_picture, column = name in pictures, columns[name]
            if isinstance(column, np.ndarray):
                normalized[name] = self._apply(
                    column, self._channel_axis(name, first, is_picture, 0)
                )
                continue
            arrays = [
                self._apply(np.array(value), self._channel_axis(name, value, is_picture, position))
                for position, value in enumerate(numbers_of(name, column))
            ]
            normalized[name] = in_form_of(column, arrays)
        return columns | normalized

    def _channel_axis(self, name: str, value: Array, is_picture: bool, position: int) -> int:
        """From the end. The channels must be as many as `mean` and `std` expect."""
        if volumes.is_volume(value):
            axis = -4 if isinstance(value, PlanarVolume) else -1
            channels = value.shape[axis] if value.ndim == 4 else 1
        else:
            is_planar = has_planar_frames if is_clip(value) else has_channels_first
            axis = -3 if is_picture and is_planar(value) else -1
            channels = value.shape[axis] if value.ndim else 1
        for option, values in (("mean", self.mean), ("std", self.std)):
            if len(values) not in (1, channels):
                cause = f'{option} has {len(values)} values, but "{name}" has {channels} channels.'
                if not is_picture:
                    raise OptionError(f"{cause}\nGive one value, or one for each channel.")
                # Other pictures may well fit, so this one can be skipped.
                raise SampleError(
                    position,
                    f"normalize's {cause}\nGive one value or one for each channel, and all "
                    "images the same channels, as source.color does.",
                )
        return axis

    def _apply(self, values: Array, axis: int) -> Array:
        """Works in place where it can: the arrays of a batch belong to the chain."""
        values = np.require(values, None if values.dtype.kind == "f" else np.float32, "W")
        shape = (-1, *[1] * (-1 - axis)) if values.ndim else ()
        values -= self.mean.reshape(shape)
        values /= self.std.reshape(shape)
        return values
