"""Moves declared boxes as their picture is moved, and drops those of which nothing is left."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import taken
from pipelines.core.declared import (
    AnyBoxes,
    Boxes,
    PaddedBoxes,
    PerBox,
    has_area,
    kind_of,
)
from pipelines.core.edits import Crop, Edit, Flip, Warp, size_after
from pipelines.core.errors import SampleError
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, Columns
from pipelines.transforms.declarations import LABELS
from pipelines.transforms.field_choice import Fields, as_names, image_fields

_told: set[str] = set()


class Move(NamedTuple):
    """Of one sample's picture."""

    size: tuple[int, int]
    edits: tuple[Edit, ...]


class BoxFields:
    """The fields of a batch that hold boxes, and those with an item for each box."""

    def __init__(self, columns: Columns) -> None:
        kinds = {name: kind_of(column[0]) for name, column in columns.items()}
        boxes = [name for name, kind in kinds.items() if kind and issubclass(kind, AnyBoxes)]
        self.boxes = sorted(boxes, key=lambda name: name != "boxes")
        """The labels belong to the first."""
        self.per_box = [
            name
            for name, kind in kinds.items()
            if boxes and (kind is PerBox or (name == LABELS and type(columns[name][0]) is list))
        ]
        self._columns = columns

    def without(self, fields: Fields, others: Sequence[str] = ()) -> Fields:
        """The other ones of the fields that a transform is told to work on."""
        if fields is None or not (own := [*self.boxes, *self.per_box, *others]):
            return fields
        rest = [name for name in as_names(fields) if name not in own]
        if not rest:
            raise OptionError("fields names boxes without their image.\nName that as well.")
        return rest

    def picture_among(
        self, moved: list[str], fields: Fields, others: Sequence[str] = ()
    ) -> str | None:
        """The one of the moved fields that the boxes lie on, if there are boxes and it is moved.

        `others` are fields that hold boxes in another form.
        """
        if not (annotated := [*self.boxes, *others]):
            return None
        is_told = fields is None or annotated[0] in as_names(fields)
        rest = {name: column for name, column in self._columns.items() if name not in others}
        pictures = moved if is_told else image_fields(rest, None, required=False) or moved
        own = min(pictures, key=self.unlikeness_to_a_photograph)
        return own if own in moved else None

    def unlikeness_to_a_photograph(self, name: str) -> tuple[bool, bool]:
        first = self._columns[name][0]
        is_plane = kind_of(first) or getattr(first, "declared", None) or name.endswith("mask")
        return name != "image", bool(is_plane)

    def require_movable(self) -> None:
        for name in self.boxes:
            kind = kind_of(self._columns[name][0])
            if kind is not Boxes:
                cause = "padded" if kind is PaddedBoxes else "converted from xyxy"
                raise OptionError(
                    f'fields: the boxes in "{name}" have been {cause}, and cannot follow their '
                    "image any more.\nPut this transform before the one that does that."
                )

    def require_in_step(self, position: int) -> None:
        lead = self.boxes[0]
        count = len(self._columns[lead][position])
        for name in self.per_box:
            items = self._columns[name][position]
            if items is None or len(items) != count:
                raise SampleError(
                    position,
                    f'"{lead}" has {count} boxes, but "{name}" has '
                    f"{'no' if items is None else len(items)} items.\nGive it one for each box. If "
                    "it does not belong to the boxes, give it another name.",
                )

    def moved(self, moves: Sequence[Move]) -> Columns:
        self.require_movable()
        changed = {name: list(self._columns[name]) for name in self.boxes + self.per_box}
        for position, (size, edits) in enumerate(moves):
            self.require_in_step(position)
            for name in self.boxes:
                boxes = changed[name][position] = moved_boxes(changed[name][position], size, edits)
                kept = np.flatnonzero(has_area(boxes))
                if len(kept) < len(boxes):
                    self._tell_of_fields_left_behind()
                    for each in [name, *self.per_box] if name == self.boxes[0] else [name]:
                        changed[each][position] = taken(changed[each][position], kept)
        return dict(changed)

    def _tell_of_fields_left_behind(self) -> None:
        counts = list(map(len, self._columns[self.boxes[0]]))
        for name in self._columns.keys() - {*self.boxes, *self.per_box, *_told}:
            if len(set(counts)) > 1 and list(map(_items_in, self._columns[name])) == counts:
                _told.add(name)
                notice(
                    f'"{name}" has an item for each box, but keeps those of the boxes that a crop '
                    f'drops.\nCall it "{LABELS}", or set decode.{name}.type=per_box.',
                    any_rank=True,
                )


def _items_in(value: Any) -> int | None:
    return len(value) if isinstance(value, list) or getattr(value, "ndim", 0) > 0 else None


def moved_boxes(boxes: Array, size: tuple[int, int], edits: Sequence[Edit]) -> Array:
    """Each is the box around its moved corners, cut to what is left of the picture."""
    corners = np.array(boxes, np.float64).reshape(-1, 2, 2)  # two for each, with an x and a y
    for edit in edits:
        if isinstance(edit, Warp):
            all_four = np.concatenate(
                [corners, np.dstack([corners[..., 0], corners[:, ::-1, 1]])], 1
            )
            points = moved_points(all_four, size, edit)
            corners = np.stack([points.min(axis=1), points.max(axis=1)], axis=1)
        else:
            corners = moved_points(corners, size, edit)
        if isinstance(edit, Flip):
            corners[:, :, 1 - edit.axis] = corners[:, ::-1, 1 - edit.axis]
        size = size_after(size, (edit,))
        if isinstance(edit, Crop | Warp):
            corners = corners.clip(0, size[::-1])
    dtype = boxes.dtype if boxes.dtype.kind == "f" else np.float32
    return corners.reshape(-1, 4).astype(dtype).view(Boxes)


def moved_points(points: Array, size: tuple[int, int], edit: Edit) -> Array:
    """The last axis has an x and a y, which count from the picture's top left edge."""
    height, width = size
    moved: Array
    if isinstance(edit, Flip):
        moved = points * (-1, 1) + (width, 0) if edit.axis else points * (1, -1) + (0, height)
    elif isinstance(edit, Crop):
        moved = points - (edit.left, edit.top)
    elif isinstance(edit, Warp):
        matrix = np.reshape(edit.matrix, (2, 3))
        moved = (points - matrix[:, 2]) @ np.linalg.inv(matrix[:, :2]).T
    else:
        moved = points * (edit.width, edit.height) / (width, height)
    return moved
