"""Moves declared boxes as their picture is moved, and drops those of which nothing is left."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import taken
from pipelines.core.declared import AnyBoxes, Boxes, PaddedBoxes, PerBox, has_area, kind_of
from pipelines.core.deferred_image import Crop, Edit, Flip
from pipelines.core.errors import SampleError
from pipelines.core.progress import notice
from pipelines.core.protocols import Array, Columns
from pipelines.transforms.declarations import LABELS
from pipelines.transforms.field_choice import Fields, as_names, image_fields

_told: set[str] = set()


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

    def without(self, fields: Fields) -> Fields:
        """The other ones of the fields that a transform is told to work on."""
        if fields is None or not self.boxes:
            return fields
        others = [name for name in as_names(fields) if name not in self.boxes + self.per_box]
        if not others:
            raise OptionError("fields names boxes without their picture.\nName that as well.")
        return others

    def picture_among(self, moved: list[str], fields: Fields) -> str | None:
        """The one of the moved fields that the boxes lie on, if there are boxes and it is moved."""
        if not self.boxes:
            return None
        is_told = fields is None or self.boxes[0] in as_names(fields)
        pictures = moved if is_told else image_fields(self._columns, None, required=False) or moved
        own = min(pictures, key=self._unlikeness_to_a_photograph)
        return own if own in moved else None

    def _unlikeness_to_a_photograph(self, name: str) -> tuple[bool, bool]:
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
                    "picture any more.\nPut this transform before the one that does that."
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

    def moved(self, moves: Sequence[tuple[tuple[int, int], Sequence[Edit]]]) -> Columns:
        """`moves` has the size of each sample's picture, and the edits that it gets."""
        self.require_movable()
        changed = {name: list(self._columns[name]) for name in self.boxes + self.per_box}
        for position, (size, edits) in enumerate(moves):
            self.require_in_step(position)
            for name in self.boxes:
                boxes = changed[name][position] = _edited(changed[name][position], size, edits)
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


def _edited(boxes: Array, size: tuple[int, int], edits: Sequence[Edit]) -> Array:
    points = np.array(boxes, np.float64).reshape(-1, 2, 2)  # two corners, each an x and a y
    height, width = size
    for edit in edits:
        if isinstance(edit, Flip):
            along = 1 - edit.axis
            points[:, :, along] = (width, height)[along] - points[:, ::-1, along]
            continue
        if isinstance(edit, Crop):
            points = np.maximum(points - (edit.left, edit.top), 0)
            points = np.minimum(points, (edit.width, edit.height))
        else:
            points = points * (edit.width, edit.height) / (width, height)
        height, width = edit.height, edit.width
    dtype = boxes.dtype if boxes.dtype.kind == "f" else np.float32
    return points.reshape(-1, 4).astype(dtype).view(Boxes)
