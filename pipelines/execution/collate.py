"""Stacks the values of each field: an array for numbers, a list for anything else."""

from typing import Any

import numpy as np

from pipelines import buffers
from pipelines.columns import as_numbers, is_numeric, is_tensor
from pipelines.errors import SampleError
from pipelines.protocols import Column, Columns


def collate(columns: Columns) -> dict[str, Any]:
    return {name: _stacked(name, column) for name, column in columns.items()}


def _stacked(name: str, column: Column) -> Any:
    if isinstance(column, np.ndarray):
        if not is_numeric(column):
            return _stacked(name, list(column)) if column.dtype == object else column.tolist()
        flags = column.flags
        if flags.c_contiguous and flags.writeable and flags.aligned and column.dtype.isnative:
            return column
        return np.array(column, column.dtype.newbyteorder("="), order="C")
    if type(column[0]) is str:
        return column
    values = [as_numbers(value) for value in column]
    if not all(is_numeric(value) or is_tensor(value) for value in values):
        return [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in column]
    for position, value in enumerate(values):
        if value.shape != values[0].shape:
            raise SampleError(position, _explain(name, tuple(value.shape), tuple(values[0].shape)))
    if is_tensor(values[0]):
        import torch

        return torch.stack(values)
    dtype = np.result_type(*{value.dtype for value in values}).newbyteorder("=")
    return np.stack(values, out=buffers.empty((len(values), *values[0].shape), dtype))


def _explain(name: str, shape: tuple[int, ...], other: tuple[int, ...]) -> str:
    fix = "Add the pad transform (transforms.pad.value=0)."
    if len(shape) == 3:
        fix = "Bring pictures to one size with scale and a crop, or add the pad transform."
    return f'"{name}" has the shape {shape}, and {other} elsewhere in the batch.\n{fix}'
