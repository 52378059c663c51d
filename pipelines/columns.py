"""Moves between a batch as columns and a batch as samples."""

import sys
from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from pipelines.errors import SampleError, listed
from pipelines.lazy_image import LazyImage
from pipelines.protocols import Column, Columns, Sample


def to_samples(columns: Columns, count: int) -> list[Sample]:
    return [{name: column[at] for name, column in columns.items()} for at in range(count)]


def to_columns(samples: list[Sample]) -> Columns:
    for position, sample in enumerate(samples):
        if sample.keys() != samples[0].keys():
            raise SampleError(
                position,
                f"it has the fields {listed(sample)}, but another has {listed(samples[0])}.\n"
                "Give every sample the same fields.",
            )
    return {name: [sample[name] for sample in samples] for name in samples[0]}


def with_pixels(columns: Columns) -> Columns:
    """The same columns with lazy images decoded."""
    return {
        name: [np.require(image.pixels(), requirements="W") for image in column]
        if is_lazy(column)
        else column
        for name, column in columns.items()
    }


def is_lazy(column: Column) -> bool:
    return isinstance(column, list) and bool(column) and isinstance(column[0], LazyImage)


def is_tensor(value: object) -> bool:
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(value, torch.Tensor)


def as_numbers(value: Any) -> Any:
    """An array for a number, tensor, picture or list of numbers. Anything else is left alone."""
    if isinstance(value, np.ndarray | str | bytes | LazyImage | Mapping) or value is None:
        return value
    try:
        if is_tensor(value):
            return value.detach().cpu().numpy()
        array = np.array(value) if isinstance(value, Image.Image) else np.asarray(value)
    except (TypeError, ValueError):  # ragged lists, and tensor types that NumPy lacks
        return value
    return array if is_numeric(array) else value


def is_numeric(value: object) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "biufc"
