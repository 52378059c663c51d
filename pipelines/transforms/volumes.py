"""Crops and flips of volumes: D x H x W, with or without an axis of channels before or after."""

from typing import Any, Literal, TypeAlias

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import Frames, PlanarVolume, Volume, kind_of
from pipelines.core.deferred import realising
from pipelines.core.deferred_volume import DeferredVolume
from pipelines.core.errors import DataError, listed
from pipelines.core.protocols import Array, Column, Columns
from pipelines.transforms.field_choice import MOST_CHANNELS, Fields, named_fields
from pipelines.transforms.undecoded import refuse_undecoded

Channels: TypeAlias = Literal["first", "last"]

_CLASS_NUMBERS = ("mask", "label", "labels", "seg", "segmentation", "gt")


def fields_to_cut(columns: Columns, fields: Fields) -> list[str]:
    """The named fields, or else all with three or four axes."""
    names = list(columns) if fields is None else named_fields(columns, fields)
    found = [name for name in names if len(_shape_of(columns[name][0])) in (3, 4)]
    if not found or (fields is not None and found != names):
        refuse_undecoded(columns, names)
        raise OptionError(
            f"size has three numbers, but {listed([n for n in names if n not in found])} holds no "
            "volume.\nGive two for images. If each file is one volume, pass source.unit=file."
        )
    return found


def declared_among(columns: Columns, fields: Fields) -> list[str]:
    names = list(columns) if fields is None else named_fields(columns, fields)
    return [name for name in names if is_volume(columns[name][0])]


def is_volume(value: Any) -> bool:
    return kind_of(value) in (Volume, PlanarVolume)


def holds_classes(name: str) -> bool:
    """Of any type, since libraries for medical files give floats."""
    return name.rpartition("_")[2] in _CLASS_NUMBERS


def planar(volume: Array) -> Array:
    """As C x D x H x W."""
    if not isinstance(volume, PlanarVolume):
        volume = volume[None] if volume.ndim == 3 else np.moveaxis(volume, -1, 0)
    return volume.view(PlanarVolume)


def flipped(column: Column, chosen: list[bool], axis: int) -> list[Array]:
    return [
        np.flip(each, axis + isinstance(each, PlanarVolume)) if is_chosen else each
        for each, is_chosen in zip(column, chosen, strict=True)
    ]


class SampleVolumes:
    """Those of one sample, which all have the same depth, height and width."""

    def __init__(self, values: dict[str, Any], channels: Channels | None) -> None:
        self._values = {name: as_numbers(value) for name, value in values.items()}
        shapes = {name: _shape_of(value) for name, value in values.items()}
        plain = next((shape for shape in shapes.values() if len(shape) == 3), None)
        self._first_axes = {
            name: _first_axis(name, value, shapes[name], plain, channels)
            for name, value in self._values.items()
        }
        self.sides, *others = {shapes[name][at : at + 3] for name, at in self._first_axes.items()}
        if others or len(self.sides) != 3:
            raise DataError(
                f"one crop cannot fit volumes of different sizes: {shapes}.\n"
                "Choose some with the `fields` option, or say where the `channels` are."
            )

    def patches(
        self, starts: list[int], size: tuple[int, ...], fill: float, mask_fill: int, position: int
    ) -> dict[str, Array]:
        """What lies outside a volume is `fill`, or `mask_fill` among class numbers."""
        inside, borders = [], []
        for start, length, side in zip(starts, size, self.sides, strict=True):
            first, stop = min(max(start, 0), side), min(max(start + length, 0), side)
            before = min(max(-start, 0), length)
            inside.append(slice(first, stop))
            borders.append((before, length - before - (stop - first)))
        patches = {}
        for name, value in self._values.items():
            at = self._first_axes[name]
            part, widths = [slice(0, side) for side in value.shape], [(0, 0)] * len(value.shape)
            part[at : at + 3], widths[at : at + 3] = inside, borders
            with realising(value, name, position):
                patch = value.read(tuple(part)) if type(value) is DeferredVolume else value[*part]
            if np.any(widths):
                option, own = ("mask_fill", mask_fill) if holds_classes(name) else ("fill", fill)
                if patch.dtype.kind != "f" and np.int64(own).astype(patch.dtype) != own:
                    raise OptionError(
                        f'{option} is {own:g}, which the {patch.dtype} of "{name}" cannot hold.\n'
                        "Choose another."
                    )
                patch = np.pad(patch, widths, constant_values=own)
            patches[name] = patch.view(PlanarVolume if at else Volume)
        return patches


def _shape_of(value: Any) -> tuple[int, ...]:
    value = as_numbers(value)
    return tuple(value.shape) if is_numeric(value) or type(value) is DeferredVolume else ()


def _first_axis(
    name: str,
    value: Any,
    shape: tuple[int, ...],
    plain: tuple[int, ...] | None,
    channels: Channels | None,
) -> int:
    """That of the depth. `plain` is the shape of a volume beside it that has no channels."""
    if len(shape) != 4 or kind_of(value) is Volume:
        return 0
    if channels or kind_of(value) is PlanarVolume:
        return int(channels != "last" or kind_of(value) is PlanarVolume)
    if kind_of(value) is Frames and shape[3] <= MOST_CHANNELS:
        return 0
    for first, last in (
        (shape[1:] == plain, shape[:3] == plain),
        (shape[0] <= MOST_CHANNELS, shape[3] <= MOST_CHANNELS),
    ):
        if first != last:
            return int(first)
    raise OptionError(
        f'channels: "{name}" has the shape {shape}, which does not show where they are.\n'
        "Set it to first or last."
    )
