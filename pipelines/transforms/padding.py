"""The `pad` transform, and `trim`, which undoes padding that was stored."""

import math
from functools import partial
from typing import Any, Literal

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core import buffers
from pipelines.core.declared import RAGGED, kind_of
from pipelines.core.deferred import holds_deferred, realised, realising
from pipelines.core.deferred_sound import DeferredSound
from pipelines.core.errors import SampleError
from pipelines.core.number_types import common_type
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.work import Work
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import (
    Fields,
    as_names,
    has_channels_first,
    is_list_of_arrays,
    narrowed,
    numbers_of,
    numeric_fields,
    with_float32,
)

_WORTH_A_COPY_A_ROW = 2048  # values


@register.transform("pad")
class Pad(BuiltIn):
    """Pads the first `axes` axes to the batch's longest, or to `length`, and adds `<field>_mask`.

    The mask is true where the data is. Nothing is ever cut off.
    """

    work = Work.LIGHT
    takes_deferred = DeferredSound

    def __init__(
        self,
        fields: Fields = None,
        value: int | float = 0,
        length: Positive | None = None,
        multiple_of: Positive = 1,
        axes: Positive = 1,
    ) -> None:
        self._fields, self._value, self._length = fields, value, length
        self._multiple_of, self._axes = multiple_of, axes
        self.cacheable = length is not None
        self._told: set[str] = set()

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        padded, narrow = with_float32(columns, self._fields)
        sounds: Columns = {}
        for name, column in columns.items():
            if not (holds_deferred(column) and self.takes(name)):
                continue
            if self._is_sound_of_one_kind(column):
                # It is decoded straight into the batch, so an empty array stands in for it here.
                sounds[name] = [np.empty((0, *column[0].shape[1:]))]
            else:
                padded |= realised({name: column})
        for name, first in numeric_fields(padded | sounds, self._fields).items():
            # Further axes are meant for the pictures beside them.
            axes = 1 if kind_of(columns[name][0]) in RAGGED else self._axes
            if first.ndim < axes and self._fields is None:
                continue
            if first.ndim < axes:
                raise OptionError(f'fields: "{name}" has too few axes to pad: {first.shape}.')
            if f"{name}_mask" in columns:
                raise OptionError(
                    f'fields: the mask of "{name}" would replace the field "{name}_mask".\n'
                    "Rename that field with select, or pad other fields."
                )
            if self._fields is None and is_list_of_arrays(padded[name][0]):
                self._tell_of_sequence(name)
            pad = self._padded_sound if name in sounds else partial(self._padded, axes)
            padded[name], padded[f"{name}_mask"] = pad(name, padded[name])
        return narrowed(padded, narrow)

    def _is_sound_of_one_kind(self, column: Column) -> bool:
        if not (self._axes == 1 and isinstance(column[0], DeferredSound)):
            return False
        channels = column[0].shape[1:]
        return all(
            isinstance(each, DeferredSound) and each.shape[1:] == channels for each in column
        )

    def _tell_of_sequence(self, name: str) -> None:
        if name not in self._told:
            self._told.add(name)
            notice(
                f'pad takes the list of arrays in "{name}" for a sequence, and makes one tensor of '
                "it.\nSay which fields to pad with its option `fields`, and leave out any views."
            )

    def takes(self, field: str) -> bool:
        return self._fields is None or field in as_names(self._fields)

    def lengths_after(self, field: str, lengths: Array) -> Array:
        """The least to which each sample's field is padded. A negative length stays."""
        if not self.takes(field):
            return lengths
        padded = -(-np.maximum(lengths, self._length or 0) // self._multiple_of) * self._multiple_of
        return np.where(lengths < 0, lengths, padded)

    def _padded(self, axes: int, name: str, column: Column) -> tuple[Array, Array]:
        rows = numbers_of(name, column)
        model = next((row for row in rows if row.size), rows[0])
        for position, row in enumerate(rows):
            if row.ndim != model.ndim or row.shape[axes:] != model.shape[axes:]:
                if row.ndim == 0 or len(row):
                    raise SampleError(position, _misfit(name, row, model))
                # An empty list cannot say what its items would have looked like.
                row = rows[position] = np.empty((0,) * axes + model.shape[axes:], model.dtype)
            if self._length and max(row.shape[:axes]) > self._length:
                raise self._too_long(name, row.shape, position)
        sizes = np.array([row.shape[:axes] for row in rows])
        longest = np.full(axes, self._length) if self._length else sizes.max(axis=0)
        shape = (len(rows), *(-(-longest // self._multiple_of) * self._multiple_of))

        dtype = common_type(name, rows)
        if axes == 1 and shape[1] * math.prod(model.shape[1:]) >= _WORTH_A_COPY_A_ROW:
            batch, mask = self._with_padding_only(name, rows, model.shape[1:], dtype)
            for out, row in zip(batch, rows, strict=True):
                out[: len(row)] = row
            return batch, mask
        mask = np.ones(shape, bool)
        for axis, places in enumerate(np.indices(shape[1:], sparse=True)):
            mask &= places < sizes[:, axis].reshape(-1, *[1] * axes)
        data = np.concatenate([row.ravel() for row in rows], dtype=dtype, casting="unsafe")
        batch = np.full((*shape, *model.shape[axes:]), self._filling(name, dtype), dtype)
        if data.size:
            batch[mask] = data.reshape(-1, *model.shape[axes:])
        return batch, mask

    def _padded_sound(self, name: str, column: Column) -> tuple[Array, Array]:
        for position, sound in enumerate(column):
            if self._length and len(sound) > self._length:
                raise self._too_long(name, sound.shape, position)
        batch, mask = self._with_padding_only(
            name, column, column[0].shape[1:], np.dtype("float32")
        )
        for position, sound in enumerate(column):
            with realising(sound, name, position):
                sound.realise_into(batch[position, : len(sound)])
        return batch, mask

    def _with_padding_only(
        self, name: str, rows: Column, item_shape: tuple[int, ...], dtype: np.dtype[Any]
    ) -> tuple[Array, Array]:
        """A batch in which the places of the data are still to be written, and its mask."""
        lengths, filling = list(map(len, rows)), self._filling(name, dtype)
        width = -(-(self._length or max(lengths)) // self._multiple_of) * self._multiple_of
        batch = buffers.empty((len(rows), width, *item_shape), dtype)
        mask = buffers.empty((len(rows), width), bool)
        is_zero = not any(filling.tobytes())
        for position, length in enumerate(lengths):
            if is_zero:  # as bytes it takes half the time
                batch[position, length:].view(np.uint8).fill(0)
            else:
                batch[position, length:] = filling
            mask[position, :length], mask[position, length:] = True, False
        return batch, mask

    def _too_long(self, name: str, shape: tuple[int, ...], position: int) -> SampleError:
        return SampleError(
            position,
            f'"{name}" has the shape {shape}, but pad has length={self._length}.\n'
            "Raise that length, or leave it out to pad to each batch's longest.",
        )

    def _filling(self, name: str, dtype: np.dtype[Any]) -> Array:
        with np.errstate(invalid="ignore"):
            filling = np.array(self._value).astype(dtype)
        if dtype.kind in "biu" and filling != self._value:
            raise OptionError(
                f'value is {self._value}, which the {dtype} of "{name}" cannot hold.\n'
                "Put a cast to int64 before pad, or choose another value."
            )
        return filling


def _misfit(name: str, row: Array, model: Array) -> str:
    sizes = enumerate(zip(row.shape, model.shape, strict=False))
    differing = [axis for axis, (one, other) in sizes if one != other]
    if row.ndim != model.ndim:
        fix = "Give it the same number of axes in every sample."
    elif has_channels_first(row) and has_channels_first(model) and differing[0] > 0:
        fix = "Pad pictures before to_tensor with axes=2, which leaves their channels alone."
    elif row.ndim == 3 and max(row.shape[2], model.shape[2]) <= 4 and differing[-1] == 2:
        fix = "Give all pictures the same channels, as source.color does."
    else:
        fix = f"Give pad the option axes={differing[-1] + 1}."
    return f'"{name}" has the shape {row.shape}, and {model.shape} in another sample.\n{fix}'


@register.transform("trim")
class Trim(BuiltIn):
    """Strips `value` from the end of each row of `fields`, or from its start."""

    work = Work.LIGHT

    def __init__(
        self, fields: Fields = None, value: int | float = 0, side: Literal["end", "start"] = "end"
    ) -> None:
        self._fields, self._value, self._from_end = fields, value, side == "end"

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        trimmed, narrow = with_float32(columns, self._fields)
        for name, first in numeric_fields(trimmed, self._fields).items():
            if first.ndim == 0 and self._fields is not None:
                raise OptionError(f'fields: "{name}" holds single numbers, not rows.')
            if first.ndim and (self._fields is not None or first.dtype != bool):
                column = trimmed[name]
                blocks = (
                    [column]
                    if isinstance(column, np.ndarray)
                    else (row[None] for row in numbers_of(name, column))
                )
                trimmed[name] = [row for block in blocks for row in self._trimmed(block)]
        return narrowed(trimmed, narrow)

    def _trimmed(self, rows: Array) -> list[Array]:
        width = rows.shape[1]
        is_data = (rows != self._value).any(axis=tuple(range(2, rows.ndim)))
        is_data = is_data if self._from_end else is_data[:, ::-1]
        lengths = (is_data * np.arange(1, width + 1)).max(axis=1, initial=0).tolist()
        pairs = zip(rows, lengths, strict=True)
        return [row[:n] if self._from_end else row[width - n :] for row, n in pairs]
