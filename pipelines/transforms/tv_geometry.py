"""Moves the `tv_tensors` of a Dataset's samples with their picture: boxes, masks and key points."""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_numeric, is_tensor, taken, to_columns, to_samples
from pipelines.core.declared import Boxes, PerBox, has_area
from pipelines.core.deferred_image import holds_images
from pipelines.core.edits import edited, size_after
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Array, Columns, Sample
from pipelines.core.tv_values import holds_tv_values, is_tv_mask, tv_kind
from pipelines.transforms.box_geometry import Move, moved_boxes, moved_points
from pipelines.transforms.declarations import LABELS

FOR_EACH_BOX = (LABELS, "area", "iscrowd")
"""In a target for torchvision's detectors, as are the masks."""
_MASKS = "masks"
# A row of a box in each format, times this matrix, is its xyxy.
_TO_CORNERS = {
    "XYXY": np.eye(4),
    "XYWH": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [0, 0, 1, 0], [0, 0, 0, 1]]),
    "CXCYWH": np.array([[1, 0, 1, 0], [0, 1, 0, 1], [-0.5, 0, 0.5, 0], [0, -0.5, 0, 0.5]]),
}


def tv_fields(columns: Columns) -> list[str]:
    """Those in which some sample has such values, or a dict of them, but for plain masks."""
    if "torchvision" not in sys.modules:
        return []
    lists = {
        name: column
        for name, column in columns.items()
        if isinstance(column, list) and not holds_images(column)
    }
    has_boxes = any(tv_kind(column[0]) == "BoundingBoxes" for column in lists.values())

    def is_plain_mask(name: str, first: Any) -> bool:
        if not is_tv_mask(first):
            return False
        return first.ndim == 2 or (not has_boxes and (len(first) == 1 or name.endswith("mask")))

    return [
        name
        for name, column in lists.items()
        if any(map(holds_tv_values, column)) or (has_boxes and name == _MASKS)
        if not is_plain_mask(name, column[0])
    ]


def moved_tv_fields(columns: Columns, names: list[str], moves: Sequence[Move]) -> Columns:
    own = {name: columns[name] for name in (*names, *FOR_EACH_BOX) if name in columns}
    samples = to_samples(own, len(moves))
    for position, move in enumerate(moves):
        try:
            samples[position] = _as_ours(_moved(samples[position], move))
        except DataError as error:
            raise SampleError(position, str(error)) from None
    return to_columns(samples)


def _moved(values: Sample, move: Move) -> Sample:
    has_masks = getattr(values.get(_MASKS), "ndim", 0) == 3
    if has_masks and "BoundingBoxes" in map(tv_kind, values.values()):
        values = values | {_MASKS: sys.modules["torchvision.tv_tensors"].Mask(values[_MASKS])}
    moved, kept = dict(values), None
    for name, value in values.items():
        if isinstance(value, dict):
            moved[name] = _moved(value, move)
        elif tv_kind(value) == "BoundingBoxes":
            moved[name], own = _boxes(name, value, move)
            kept = own if kept is None else kept
        elif tv_kind(value):
            moved[name] = (_masks if tv_kind(value) == "Mask" else _points)(name, value, move)
    if kept is None or kept.all():
        return moved
    for name, value in moved.items():
        is_for_each = name in FOR_EACH_BOX or (
            tv_kind(value) in ("Mask", "KeyPoints") and value.ndim > 2
        )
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
    planes = edited(np.moveaxis(stated, (-2, -1), (0, 1)), move.edits, is_mask=True)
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
            f'"{name}" is for an image of {tuple(size)}, but its image is {move.size}.\n'
            "Give it the image's height and width."
        )


def _only(value: Any, kept: Array) -> Any:
    if not is_tensor(value):
        return taken(value, np.flatnonzero(kept))
    items = value[kept.tolist()]
    return (
        sys.modules["torchvision.tv_tensors"].wrap(items, like=value) if tv_kind(value) else items
    )


def _as_ours(sample: Sample) -> Sample:
    """xyxy boxes with nothing else beside them become declared ones, which are batched as lists."""
    found = {name: value for name, value in sample.items() if holds_tv_values(value)}
    if len(found) != 1:
        return sample
    ((name, first),) = found.items()
    if tv_kind(first) != "BoundingBoxes" or first.format.name != "XYXY":
        return sample
    items = {
        other: as_numbers(value).view(PerBox)
        for other, value in sample.items()
        if other != name
        and is_numeric(as_numbers(value))
        and np.shape(value)[:1] == first.shape[:1]
    }
    return sample | items | {name: as_numbers(first).view(Boxes)}
