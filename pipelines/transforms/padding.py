"""The `pad` transform."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any, Literal

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core import buffers
from pipelines.core.declared import NO_LOSS, RAGGED, TokenLabels, kind_of
from pipelines.core.deferred import holds_deferred, realised, realising
from pipelines.core.deferred_sound import DeferredSound
from pipelines.core.errors import SampleError, suggest
from pipelines.core.number_types import common_type
from pipelines.core.progress import OnceOnly
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.sequences import Sequences
from pipelines.core.steps import AmongPositions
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
    """Pads sequences to one length, and adds `<field>_mask`, which is true where the data is.

    It never cuts. Lists of tokenised texts become samples x texts x tokens, with a mask of that
    shape. Audio is decoded straight into the batch.

    Args:
        fields: By default all numbers.
        value: What to pad with, such as the tokenizer's padding id. Or one for each field, as in
            `{text: 50256, labels: -100}`.
        length: Pads to this length, and not to the batch's longest.
        multiple_of: Rounds the length up to a multiple of this.
        axes: How many of a sample's first axes to pad.
        side: `start` pads on the left, for generation.
    """

    work = Work.LIGHT
    takes_deferred = DeferredSound

    def __init__(
        self,
        fields: Fields = None,
        value: int | float | dict[str, int | float] = 0,
        length: Positive | None = None,
        multiple_of: Positive = 1,
        axes: Positive = 1,
        side: Literal["end", "start"] = "end",
    ) -> None:
        if side == "start" and axes > 1:
            raise OptionError("side is start, which is for sequences.\nLeave out that or axes.")
        self._at_start = side == "start"
        self._fields, self._value, self._length = fields, value, length
        self._multiple_of, self._axes = multiple_of, axes
        self.cacheable = length is not None
        self._once = OnceOnly()

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        padded, narrow = with_float32(columns, self._fields)
        if isinstance(self._value, dict):
            self._require_padded(self._value, columns)
        sounds: Columns = {}
        lists = [n for n, own in columns.items() if type(own[0]) is Sequences and self.takes(n)]
        for name, column in columns.items():
            if not (holds_deferred(column) and self.takes(name)):
                continue
            if self._is_sound_of_one_kind(column):
                # It is decoded straight into the batch, so an empty array stands in for it here.
                sounds[name] = [np.empty((0, *column[0].shape[1:]))]
            else:
                padded |= realised({name: column})
        stand_ins = sounds | {name: [np.empty(0)] for name in lists}
        for name, first in numeric_fields(padded | stand_ins, self._fields).items():
            # Further axes are meant for the pictures beside them.
            axes = 1 if name in lists or kind_of(columns[name][0]) in RAGGED else self._axes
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
            pad = self._padded_lists if name in lists else pad
            padded[name], padded[f"{name}_mask"] = pad(name, padded[name])
        return narrowed(padded, narrow)

    def _require_padded(self, names: Iterable[str], columns: Columns) -> None:
        padded = list(filter(self.takes, columns))
        if odd := next((name for name in names if name not in padded), None):
            raise OptionError(f'value: no field "{odd}" is padded. {suggest(odd, padded)}')

    def _is_sound_of_one_kind(self, column: Column) -> bool:
        if not (self._axes == 1 and isinstance(column[0], DeferredSound)):
            return False
        channels = column[0].shape[1:]
        return all(
            isinstance(each, DeferredSound) and each.shape[1:] == channels for each in column
        )

    def _tell_of_sequence(self, name: str) -> None:
        self._once.notice(
            name,
            f'pad takes the list of arrays in "{name}" for a sequence, and makes one tensor of '
            "it.\nSay which fields to pad with its option `fields`, and leave out any views.",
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
        filling = self._filling(name, dtype, kind_of(model))
        if axes == 1 and shape[1] * math.prod(model.shape[1:]) >= _WORTH_A_COPY_A_ROW:
            batch, mask = self._with_padding_only(rows, model.shape[1:], filling)
            for out, row in zip(batch, rows, strict=True):
                self._parted(out, len(row))[0][...] = row
            return batch, mask
        mask = np.ones(shape, bool)
        for axis, places in enumerate(np.indices(shape[1:], sparse=True)):
            mask &= places < sizes[:, axis].reshape(-1, *[1] * axes)
        mask = mask[:, ::-1].copy() if self._at_start else mask
        data = np.concatenate([row.ravel() for row in rows], dtype=dtype, casting="unsafe")
        batch = np.full((*shape, *model.shape[axes:]), filling, dtype)
        if data.size:
            batch[mask] = data.reshape(-1, *model.shape[axes:])
        return batch, mask

    def _padded_lists(self, name: str, column: Column) -> tuple[Array, Array]:
        """Samples x their most sequences x the longest of those."""
        counts = np.array(list(map(len, column)))
        # The empty one gives the shape where there is no other.
        rows = [*(row for own in column for row in own), np.empty(0, np.int64)]
        with AmongPositions(np.repeat(np.arange(len(counts) + 1), [*counts, 1])):
            batch, mask = self._padded(1, name, rows)
        places = np.full((len(column), counts.max()), -1)
        places[np.arange(counts.max()) < counts[:, None]] = np.arange(counts.sum())
        return batch[places], mask[places]

    def _padded_sound(self, name: str, column: Column) -> tuple[Array, Array]:
        for position, sound in enumerate(column):
            if self._length and len(sound) > self._length:
                raise self._too_long(name, sound.shape, position)
        filling = self._filling(name, np.dtype("float32"), None)
        batch, mask = self._with_padding_only(column, column[0].shape[1:], filling)
        for position, sound in enumerate(column):
            with realising(sound, name, position):
                sound.realise_into(self._parted(batch[position], len(sound))[0])
        return batch, mask

    def _with_padding_only(
        self, rows: Column, item_shape: tuple[int, ...], filling: Array
    ) -> tuple[Array, Array]:
        """A batch in which the places of the data are still to be written, and its mask."""
        lengths = list(map(len, rows))
        width = -(-(self._length or max(lengths)) // self._multiple_of) * self._multiple_of
        batch = buffers.empty((len(rows), width, *item_shape), filling.dtype)
        mask = buffers.empty((len(rows), width), bool)
        is_zero = not any(filling.tobytes())
        for position, length in enumerate(lengths):
            _, padding = self._parted(batch[position], length)
            if is_zero:  # as bytes it takes half the time
                padding.view(np.uint8).fill(0)
            else:
                padding[...] = filling
            is_data, is_padding = self._parted(mask[position], length)
            is_data[...], is_padding[...] = True, False
        return batch, mask

    def _parted(self, row: Array, length: int) -> tuple[Array, Array]:
        """Views of where the data goes, and of the padding."""
        edge = len(row) - length
        return (row[edge:], row[:edge]) if self._at_start else (row[:length], row[length:])

    def _too_long(self, name: str, shape: tuple[int, ...], position: int) -> SampleError:
        return SampleError(
            position,
            f'"{name}" has the shape {shape}, but pad has length={self._length}.\n'
            "Raise that length, or leave it out to pad to each batch's longest.",
        )

    def _filling(self, name: str, dtype: np.dtype[Any], kind: type | None) -> Array:
        values = self._value
        if not isinstance(values, dict):  # the tokenizer's padding id is not meant for labels
            values = {} if kind is TokenLabels else {name: values}
        value = values.get(name, NO_LOSS if kind is TokenLabels else 0)
        with np.errstate(invalid="ignore"):
            filling = np.array(value).astype(dtype)
        if dtype.kind in "biu" and filling != value:
            raise OptionError(
                f'value is {value}, which the {dtype} of "{name}" cannot hold.\n'
                "Put a cast to int64 before pad, or choose another value."
            )
        return filling


def _misfit(name: str, row: Array, model: Array) -> str:
    sizes = enumerate(zip(row.shape, model.shape, strict=False))
    differing = [axis for axis, (one, other) in sizes if one != other]
    if row.ndim != model.ndim:
        fix = "Give it the same number of axes in every sample."
    elif has_channels_first(row) and has_channels_first(model) and differing[0] > 0:
        fix = "Pad images before to_tensor with axes=2, which leaves their channels alone."
    elif row.ndim == 3 and max(row.shape[2], model.shape[2]) <= 4 and differing[-1] == 2:
        fix = "Give all images the same channels, as source.color does."
    else:
        fix = f"Give pad the option axes={differing[-1] + 1}."
    return f'"{name}" has the shape {row.shape}, and {model.shape} in another sample.\n{fix}'
