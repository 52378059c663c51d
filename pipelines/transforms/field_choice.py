"""Which fields a transform works on."""

import sys
from collections.abc import Iterable
from typing import Any, TypeAlias

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_numeric, is_tensor, require_unmasked
from pipelines.core.declared import Declared, Mask, Plane
from pipelines.core.deferred_image import DeferredImage, holds_images
from pipelines.core.errors import SampleError, listed, suggest
from pipelines.core.protocols import Array, Column, Columns
from pipelines.core.tv_values import tv_kind

Fields: TypeAlias = str | list[str] | None

MOST_CHANNELS = 4


def as_names(fields: str | Iterable[str]) -> list[str]:
    return [fields] if isinstance(fields, str) else list(fields)


def named_fields(columns: Columns, fields: str | Iterable[str]) -> list[str]:
    names = as_names(fields)
    for name in names:
        if name not in columns:
            raise OptionError(f'fields: there is no field "{name}". {suggest(name, columns)}')
    return names


def numeric_fields(columns: Columns, fields: Fields) -> dict[str, Array]:
    """The named fields, or else all that hold numbers, each with its first value."""
    firsts = {}
    names = list(columns) if fields is None else named_fields(columns, fields)
    for name in names:
        column = columns[name]
        nulls = (
            [at for at, value in enumerate(column) if value is None] if type(column) is list else []
        )
        first = as_numbers(_most_telling(column))
        if nulls and (fields is not None or (is_numeric(first) and first.ndim)):
            raise SampleError(nulls[0], f'"{name}" is null.\nGive it a value with source.fill.')
        if is_numeric(first) and not nulls:
            require_unmasked(name, column)
            firsts[name] = first
        elif fields is not None:
            raise OptionError(
                f'fields: "{name}" holds {type(first).__name__}, not numbers.\n'
                "Leave it out, or give its column a type with source.types. A path needs an entry "
                "in decode, and text needs tokenize."
            )
    return firsts


def _most_telling(column: Column) -> Any:
    """The first value, unless it is null or an empty list, which may be of anything."""
    found = None
    for value in column:
        if value is not None and not (type(value) is list and not value):
            return value
        found = found if value is None else value
    return found


def numbers_of(name: str, column: Column) -> list[Array]:
    """Each value of a field that `numeric_fields` has chosen."""
    arrays = [as_numbers(value) for value in column]
    for position, array in enumerate(arrays):
        if not is_numeric(array):
            raise SampleError(
                position,
                f'"{name}" is no array of numbers here, though it is in other samples.\n'
                "Give it numbers only, in rows of one length, or leave it out of `fields`.",
            )
    return arrays


def is_list_of_arrays(value: Any) -> bool:
    """Such as the views of a picture, which a Dataset's batch keeps apart."""
    return type(value) is list and bool(value) and bool(getattr(value[0], "ndim", 0))


def in_form_of(column: Column, arrays: list[Array]) -> list[Any]:
    """Undoes what `numbers_of` does to lists of arrays."""
    pairs = zip(column, arrays, strict=True)
    return [list(array) if is_list_of_arrays(value) else array for value, array in pairs]


def with_float32(columns: Columns, fields: Fields) -> tuple[Columns, dict[str, Any]]:
    """The columns with float32 for the floats that NumPy lacks, and the types that those had."""
    narrow = {}
    for name in list(columns) if fields is None else named_fields(columns, fields):
        first = columns[name][0]
        if is_tensor(first) and first.is_floating_point() and is_tensor(as_numbers(first)):
            narrow[name] = first.dtype
    widened = {
        name: [value.float() if is_tensor(value) else value for value in columns[name]]
        for name in narrow
    }
    return columns | widened, narrow


def narrowed(columns: Columns, types: dict[str, Any]) -> Columns:
    """Undoes `with_float32`."""
    for name, dtype in types.items():
        columns[name] = [sys.modules["torch"].as_tensor(each).to(dtype) for each in columns[name]]
    return columns


def image_fields(columns: Columns, fields: Fields, required: bool = True) -> list[str]:
    """The named fields, or else those that hold pictures and masks."""
    deferred = [name for name, column in columns.items() if holds_images(column)]
    rest = {name: column for name, column in columns.items() if name not in deferred}
    if fields is not None:
        names = named_fields(columns, fields)
        for name, first in numeric_fields(rest, [n for n in names if n not in deferred]).items():
            if first.ndim not in (2, 3) and required:
                raise OptionError(f'fields: "{name}" has the shape {first.shape} of no image.')
        return names
    rest = {n: each for n, each in rest.items() if n.endswith("mask") or not tv_kind(each[0])}
    planes = {n: first for n, first in numeric_fields(rest, None).items() if _may_be_picture(first)}
    found = deferred + [name for name, first in planes.items() if _is_picture(name, first)]
    if not found and required and len(planes) != 1:
        raise OptionError(
            f"fields: none of {listed(columns)} is plainly an image.\n"
            "Name the fields to work on, or remove the transform."
        )
    return found or (list(planes) if required else [])


def is_mask(name: str, value: Any) -> bool:
    if isinstance(value, DeferredImage):
        return value.is_mask
    is_said = isinstance(value, Mask) or name.rpartition("_")[2] == "mask"
    return is_said and value.dtype.kind in "biu"


def has_channels_first(value: Array) -> bool:
    """As after `to_tensor`, which also makes the values floats."""
    few_first = value.ndim == 3 and value.shape[0] <= MOST_CHANNELS
    return few_first and (value.shape[2] > MOST_CHANNELS or value.dtype.kind == "f")


def _may_be_picture(value: Array) -> bool:
    return value.ndim in (2, 3) and (isinstance(value, Plane) or not isinstance(value, Declared))


def _is_picture(name: str, value: Array) -> bool:
    if isinstance(value, Plane) or name.rpartition("_")[2] in ("image", "mask"):
        return True
    return value.ndim == 3 and min(value.shape[0], value.shape[2]) <= MOST_CHANNELS
