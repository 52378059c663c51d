"""Notices fields that look like boxes but are not declared, and so do not follow the geometry."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import AnyBoxes, has_area
from pipelines.core.progress import notice
from pipelines.core.protocols import Columns
from pipelines.transforms.foreign.conversion import is_annotation

_BOX_NAME = re.compile(r"(.*[^a-z])?(b|bnd|bounding)?box(es|s)?([^a-z].*)?", re.IGNORECASE)
_EDGE_NAME = re.compile(r"(.*[._])?x_?min", re.IGNORECASE)
_SAMPLES_LOOKED_AT, _MOST_BOXES = 8, 10_000


def tell_of_undeclared_boxes(columns: Columns, transform: str) -> None:
    """Beside declared boxes, such a field is likely what those were decoded from."""
    firsts = [column[0] for column in columns.values()]
    if any(isinstance(first, AnyBoxes) or is_annotation(first) for first in firsts):
        return
    found = (
        path
        for name, column in columns.items()
        for value in column[:_SAMPLES_LOOKED_AT]
        for path in _lookalikes(str(name), value)
    )
    if path := next(found, None):
        fix = f"Declare them with decode: {{boxes: {{from: {path}, format: xyxy}}}}, or xywh"
        if _EDGE_NAME.fullmatch(path):
            fix = "Let a decoder or a Dataset give the four edges as one field"
        notice(
            f'"{path}" looks like boxes, but is not declared as such, so it stays as it is while '
            f'"{transform}" moves the picture.\n{fix}. A Dataset can give tv_tensors.',
            any_rank=True,
        )


def _lookalikes(path: str, value: Any) -> Iterator[str]:
    if isinstance(value, list) and value and isinstance(value[0], Mapping):
        value = value[0]
    if isinstance(value, Mapping):
        for key, item in value.items():
            yield from _lookalikes(f"{path}.{key}", item)
        return
    is_named = _BOX_NAME.fullmatch(path.rpartition(".")[2])
    if isinstance(value, str):
        if is_named and re.match(r"\s*[\[(]|[-\d.]+[ ,]", value):
            yield path
        return
    numbers = as_numbers(value)
    if is_numeric(numbers) and (
        _EDGE_NAME.fullmatch(path)
        or (is_named and (numbers.shape[-1:] == (4,) or not numbers.size))
        or _are_corners(numbers)
    ):
        yield path


def _are_corners(numbers: np.ndarray[Any, Any]) -> bool:
    is_fit = numbers.shape[1:] == (4,) and 0 < len(numbers) <= _MOST_BOXES
    is_fit = is_fit and numbers.dtype.kind in "iuf"
    return is_fit and bool(numbers.min() >= 0 and has_area(numbers).all())
