"""Notices fields that look like boxes or masks but are not declared as such."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import Declared, has_area
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.progress import notice
from pipelines.core.protocols import BuiltIn, Columns
from pipelines.core.tv_values import is_tv_mask
from pipelines.transforms.box_geometry import BoxFields
from pipelines.transforms.foreign.boxes import size_of
from pipelines.transforms.tv_geometry import tv_fields

_BOX_NAME = re.compile(r"(.*[^a-z])?(b|bnd|bounding)?box(es|s)?([^a-z].*)?", re.IGNORECASE)
_EDGE_NAME = re.compile(r"(.*[._])?x_?min", re.IGNORECASE)
_SAMPLES_LOOKED_AT, _MOST_BOXES = 8, 10_000


def tell_of_undeclared(columns: Columns, name: str, transform: Any) -> None:
    """`transform` moves pixels."""
    # Beside declared boxes, such a field is likely what those were decoded from.
    if not (BoxFields(columns).boxes or tv_fields(columns)):
        _tell_of_boxes(columns, name)
    # Other people's transforms take a named plane of whole numbers for a mask.
    if isinstance(transform, BuiltIn) or not getattr(transform, "fields", None):
        _tell_of_masks(columns, name)


def _tell_of_masks(columns: Columns, transform: str) -> None:
    firsts = {name: as_numbers(own[0]) for name, own in columns.items() if not is_tv_mask(own[0])}
    sizes = {
        first.size if isinstance(first, DeferredImage) else size_of(first)
        for first in firsts.values()
        if len(getattr(first, "shape", ())) == 3
    }
    for name, first in firsts.items():
        is_said = isinstance(first, Declared) or name.rpartition("_")[2] in ("image", "mask")
        if is_numeric(first) and first.dtype.kind in "biu" and first.shape in sizes and not is_said:
            notice(
                f'"{name}" looks like a mask, but is not declared as one, so "{transform}" '
                "leaves it behind or blends its classes.\n"
                f'Declare it with decode: {{"{name}": {{type: mask}}}}.',
                any_rank=True,
            )


def _tell_of_boxes(columns: Columns, transform: str) -> None:
    found = (
        path
        for name, column in columns.items()
        for value in column[:_SAMPLES_LOOKED_AT]
        for path in _lookalikes(str(name), value)
    )
    if path := next(found, None):
        fix = (
            f"Declare them with decode: {{boxes: {{from: {path}, format: FORMAT}}}}, where that is "
            "xyxy, COCO's xywh or cxcywh"
        )
        if _EDGE_NAME.fullmatch(path):
            fix = "Let a decoder or a Dataset give the four edges as one field"
        notice(
            f'"{path}" looks like boxes, but is not declared as such, so it stays as it is while '
            f'"{transform}" moves the image.\n{fix}. A Dataset can give tv_tensors.',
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
