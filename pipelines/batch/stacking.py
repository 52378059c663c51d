"""Makes one field of a batch from its values: an array for numbers, a list for anything else."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np
from PIL import Image

from pipelines.core import buffers
from pipelines.core.columns import as_numbers, is_numeric, is_tensor, require_unmasked
from pipelines.core.declared import RAGGED, kind_of
from pipelines.core.errors import ConfigError, SampleError
from pipelines.core.number_types import common_type, exact_array
from pipelines.core.protocols import Array, Column
from pipelines.core.sample_structure import SampleStructure, Views
from pipelines.core.sequences import Sequences
from pipelines.core.tv_values import tv_kind

# Below this, turning each tensor into an array costs more than new memory for the batch.
_SMALL_TENSOR_BYTES = 32 * 1024
_NUMPY_NUMBERS = {np.int32, np.int64, np.float32, np.float64}


class Ragged(list[Any]):
    """An array for each sample, such as its boxes. The training loop gets a list of tensors."""


def nested(name: str, column: Any, stack: Callable[[str, Column], Any] | None = None) -> Any:
    """As `stacked`, but also within dicts, tuples and lists of arrays, as `DataLoader` does."""
    first = column[0]
    if isinstance(first, Mapping) and all(
        isinstance(value, Mapping) and value.keys() == first.keys() for value in column
    ):
        return {
            key: nested(f"{name}.{key}", [value[key] for value in column], _inner) for key in first
        }
    if all(isinstance(value, tuple) and len(value) == len(first) for value in column):
        structure, parts = SampleStructure.of(first), zip(*column, strict=True)
        pairs = zip(structure.names, parts, strict=True)
        return structure.restore(
            {key: nested(f"{name}.{key}", list(part), _inner) for key, part in pairs}
        )
    if _are_views(column):
        views = enumerate(zip(*column, strict=True))
        return Views(stacked(f"{name}.{at}", list(view)) for at, view in views)
    return (stack or stacked)(name, column)


def _inner(name: str, column: Column) -> Any:
    try:
        return stacked(name, column)
    except SampleError as error:
        if tv_kind(column[0]):
            raise
        reach = "No transform reaches into a field, so make this one of its own first."
        raise SampleError(error.position, f"{error.message} {reach}") from None


def _are_views(column: Any) -> bool:
    """Whether each value is a list of arrays, with the same shapes in every sample."""
    first = column[0]
    if type(first) is not list or not first or not all(map(_shape_of, first)):
        return False
    shapes = list(map(_shape_of, first))
    return all(type(each) is list and list(map(_shape_of, each)) == shapes for each in column)


def _shape_of(value: Any) -> tuple[int, ...] | None:
    if isinstance(value, Image.Image):
        return value.size
    return tuple(value.shape) if is_numeric(value) or is_tensor(value) else None


def stacked(name: str, column: Column) -> Any:
    if isinstance(column, np.ndarray):
        return _from_array(name, column)
    if type(column[0]) is str:
        return column
    kinds = set(map(type, column))
    if kinds <= {int, float, bool}:
        return numbers if is_numeric(numbers := exact_array(column)) else column
    if len(kinds) == 1 and kinds <= _NUMPY_NUMBERS:
        return np.array(column)
    if kinds == {Sequences}:
        return Sequences(column)
    if not kinds.isdisjoint(RAGGED) and all(kind_of(value) in RAGGED for value in column):
        dtype = common_type(name, column)
        return Ragged(np.array(value, dtype, order="C") for value in column)
    if len(kinds) == 1 and _are_small_and_alike(column):
        with suppress(RuntimeError):  # shapes that differ are explained below
            return as_numbers(sys.modules["torch"].stack(column))
    require_unmasked(name, column)
    values = [as_numbers(value) for value in column]
    if not all(is_numeric(value) or is_tensor(value) for value in values):
        return _from_objects(name, column)
    for position, value in enumerate(values):
        if value.shape != values[0].shape:
            shapes = tuple(value.shape), tuple(values[0].shape)
            raise SampleError(position, _explain(name, *shapes, bool(tv_kind(column[0]))))
    if any(map(is_tensor, values)):
        return _from_tensors(name, values)
    batch = buffers.empty((len(values), *values[0].shape), common_type(name, values))
    return np.stack(values, out=batch, casting="unsafe")


def _are_small_and_alike(column: list[Any]) -> bool:
    first = column[0]
    return (
        is_tensor(first)
        and first.numel() * first.element_size() < _SMALL_TENSOR_BYTES
        and len({tensor.dtype for tensor in column}) == 1  # or torch would round whole numbers
    )


def _from_array(name: str, column: Array) -> Any:
    if type(column) is not np.ndarray:
        require_unmasked(name, column)
        column = np.asarray(column)
    if column.dtype == object:
        return stacked(name, list(column))
    if not is_numeric(column):
        return _as_python(name, column)
    flags = column.flags
    if flags.c_contiguous and flags.writeable and flags.aligned and column.dtype.isnative:
        return column
    return np.array(column, column.dtype.newbyteorder("="), order="C")


def _from_objects(name: str, column: list[Any]) -> Any:
    values = [_as_python(name, v) if isinstance(v, np.ndarray | np.generic) else v for v in column]
    are_arrays = all(isinstance(value, np.ndarray | np.generic) for value in values)
    if are_arrays and len({(value.dtype, value.shape) for value in values}) == 1:
        return np.stack(values)
    return values


def _as_python(name: str, values: Array | np.generic) -> Any:
    """Left as they are where `tolist` would give bare counts for times, or lose a number type."""
    dtype = values.dtype
    if dtype.kind in "mM":
        # 1 of the unit shows what Python can hold, where all the values are NaT.
        probes = np.append(values, np.ones(1, np.int64).astype(dtype)).tolist()
        if any(type(each) is int for each in probes):
            return values
    if dtype.type is np.void and not dtype.names and dtype.itemsize <= 2:
        raise ConfigError(
            f'"{name}" holds raw values ({dtype.str}), as NumPy saves bfloat16 and float8.\n'
            "For npy files pass source.read_as=bfloat16 or source.read_as=bytes. Else convert "
            "them in a transform."
        )
    is_foreign_number = dtype.kind == "V" and not issubclass(dtype.type, np.void)
    return values if is_foreign_number else values.tolist()


def _from_tensors(name: str, values: list[Any]) -> Any:
    """Of types and layouts that NumPy lacks, such as bfloat16 or sparse."""
    import torch

    tensors = [torch.as_tensor(value) for value in values]
    for position, tensor in enumerate(tensors):
        if tensor.layout not in {torch.strided, torch.sparse_coo} & {tensors[0].layout}:
            raise SampleError(
                position,
                f'"{name}" has the layout {tensor.layout}, which cannot be stacked here.\n'
                "Make all its values dense, or all COO with to_sparse_coo().",
            )
    return torch.stack(tensors)


def _explain(name: str, shape: tuple[int, ...], other: tuple[int, ...], is_tv: bool) -> str:
    if is_tv:
        fix = "Batch such tv_tensors with a collate function, such as collate=list."
    elif len(shape) == 3 and shape[:2] == other[:2] and shape[2] <= 4:
        fix = "Give all images the same channels, as source.color does, or add the pad transform."
    elif len(shape) in (3, 4):
        fix = (
            "Bring images to one size with scale and a crop, or add the pad transform. A volume "
            "needs a crop of three sizes, and aspect_buckets needs loader.group_by=bucket."
        )
    else:
        fix = (
            "Add the pad transform (transforms.pad.value=0). If there is one, name the field in "
            "its `fields`, and give the step that makes the field `before: pad`."
        )
    return f'"{name}" has the shape {shape}, and {other} elsewhere in the batch.\n{fix}'
