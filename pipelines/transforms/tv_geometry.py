"""Moves the `tv_tensors` of a Dataset's samples with their picture: boxes, masks and key points.

They are told by their classes' names, so that torchvision is never imported for this.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_tensor, taken, to_columns, to_samples
from pipelines.core.declared import Boxes, has_area
from pipelines.core.edits import edited, size_after
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Array, Columns, Sample
from pipelines.transforms.box_geometry import Move, moved_boxes, moved_points
from pipelines.transforms.declarations import LABELS
from pipelines.transforms.field_choice import is_mask
from pipelines.transforms.foreign.conversion import is_annotation

# A row of a box in each format, times this matrix, is its xyxy.
_TO_CORNERS = {
    "XYXY": np.eye(4),
    "XYWH": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "CXCYWH": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
}


def tv_fields(columns: Columns) -> list[str]:
    """Those that hold such values, or a dict of them. One that is called a mask is ours already."""
    if "torchvision" not in sys.modules:
        return []
    firsts = {name: column[0] for name, column in columns.items()}
    return [
        name
        for name, first in firsts.items()
        if is_annotation(first)
        if not (_kind(first) == "Mask" and is_mask(name, as_numbers(first)))
    ]


def moved_tv_fields(columns: Columns, names: list[str], moves: Sequence[Move]) -> Columns:
    own = {name: columns[name] for name in (*names, LABELS) if name in columns}
    samples = to_samples(own, len(moves))
    for position, move in enumerate(moves):
        try:
            samples[position] = _as_ours(_moved(samples[position], move))
        except DataError as error:
            raise SampleError(position, str(error)) from None
    return to_columns(samples)


def _kind(value: Any) -> str | None:
    return type(value).__name__ if is_tensor(value) and is_annotation(value) else None


def _moved(values: Sample, move: Move) -> Sample:
    moved, kept = dict(values), None
    for name, value in values.items():
        if isinstance(value, dict):
            moved[name] = _moved(value, move)
        elif _kind(value) == "BoundingBoxes":
            moved[name], own = _boxes(name, value, move)
            kept = own if kept is None else kept
        elif _kind(value):
            moved[name] = (_masks if _kind(value) == "Mask" else _points)(name, value, move)
    if kept is None or kept.all():
        return moved
    for name, value in moved.items():
        is_for_each = name == LABELS or (_kind(value) in ("Mask", "KeyPoints") and value.ndim > 2)
        if is_for_each and np.ndim(value) and len(value) == len(kept):
            moved[name] = _only(value, kept)
    return moved


def _boxes(name: str, boxes: Any, move: Move) -> tuple[Any, Array]:
    """Those that keep an area, and which these are."""
    if boxes.format.name not in _TO_CORNERS:
        raise OptionError(
            f'fields: "{name}" holds rotated boxes, which it cannot move.\n'
            "Use the transforms of torchvision.transforms.v2."
        )
    _require_size(name, boxes.canvas_size, move)
    to_corners, stated = _TO_CORNERS[boxes.format.name], as_numbers(boxes)
    corners = np.asarray(moved_boxes(stated @ to_corners, *move))
    kept = has_area(corners)
    values = corners[kept] @ np.linalg.inv(to_corners)
    moved = type(boxes)(_floats(values, stated), format=boxes.format, canvas_size=size_after(*move))
    return moved, kept


def _masks(name: str, masks: Any, move: Move) -> Any:
    _require_size(name, masks.shape[-2:], move)
    stated = as_numbers(masks)
    planes = np.moveaxis(stated, (-2, -1), (0, 1))
    for edit in move.edits:
        planes = edited(planes, edit, is_mask=True)
    return type(masks)(np.moveaxis(planes, (0, 1), (-2, -1)).astype(stated.dtype, order="C"))


def _points(name: str, points: Any, move: Move) -> Any:
    """They count in whole pixels, as torchvision's flips show, and may end outside the picture."""
    _require_size(name, points.canvas_size, move)
    stated, size = as_numbers(points), move.size
    values = stated + 0.5
    for edit in move.edits:
        values, size = moved_points(values, size, edit), size_after(size, (edit,))
    return type(points)(_floats(values - 0.5, stated), canvas_size=size)


def _floats(values: Array, like: Array) -> Array:
    return values.astype(like.dtype if like.dtype.kind == "f" else np.float32)


def _require_size(name: str, size: Sequence[int], move: Move) -> None:
    if tuple(size) != move.size:
        raise DataError(
            f'"{name}" is for a picture of {tuple(size)}, but its picture is {move.size}.\n'
            "Give it the picture's height and width."
        )


def _only(value: Any, kept: Array) -> Any:
    if not is_tensor(value):
        return taken(value, np.flatnonzero(kept))
    items = value[kept.tolist()]
    return sys.modules["torchvision.tv_tensors"].wrap(items, like=value) if _kind(value) else items


def _as_ours(sample: Sample) -> Sample:
    """xyxy boxes with nothing else beside them become declared ones, which are batched as lists."""
    names = [name for name, value in sample.items() if is_annotation(value)]
    first = sample[names[0]]
    if len(names) == 1 and _kind(first) == "BoundingBoxes" and first.format.name == "XYXY":
        return sample | {names[0]: as_numbers(first).view(Boxes)}
    return sample
