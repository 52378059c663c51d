"""The declared boxes of one sample, for other people's transforms to move."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from PIL import Image

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_numeric, taken
from pipelines.core.declared import AnyBoxes, Boxes, has_area, kind_of
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Array, Sample
from pipelines.transforms.box_geometry import BoxFields
from pipelines.transforms.field_choice import Fields, has_channels_first


class SampleBoxes:
    def __init__(self, sample: Sample, fields: BoxFields, picture: str, size: tuple[int, int]):
        self._sample, self._fields, self.picture, self.size = sample, fields, picture, size
        self.names, self.lead = fields.boxes, fields.boxes[0]
        self.count = len(sample[self.lead])
        self.are_movable = all(kind_of(sample[name]) is Boxes for name in self.names)

    @classmethod
    def on_one_of(cls, names: list[str], sample: Sample, told: Fields) -> "SampleBoxes | None":
        """None unless the sample has boxes, and their picture is among these fields."""
        if not any(isinstance(value, AnyBoxes) for value in sample.values()):
            return None
        fields = BoxFields({name: [value] for name, value in sample.items()})
        others = [name for name in names if name not in fields.boxes + fields.per_box]
        picture = fields.picture_among(others, told) if others else None
        size = size_of(sample[picture]) if picture else None
        return cls(sample, fields, picture, size) if picture and size else None

    def others_among(self, values: Sample) -> Sample:
        own = self._fields.boxes + self._fields.per_box
        return {name: value for name, value in values.items() if name not in own}

    def movable(self) -> dict[str, Array]:
        self._fields.require_movable()
        try:
            self._fields.require_in_step(0)
        except SampleError as error:
            raise DataError(error.message) from None
        return {name: np.asarray(self._sample[name]) for name in self.names}

    def replaced(self, moved: Mapping[str, Array], numbers: Array) -> Sample:
        """`numbers` says which box each of the moved ones was. Empty ones are dropped."""
        if len(numbers) != len(moved[self.lead]):
            raise OptionError(
                f'fields: it dropped boxes of "{self.lead}" without saying which, so their labels '
                "would be out of step.\nLeave its labels_getter at the default."
            )
        changed: Sample = {}
        for name, boxes in moved.items():
            kept = has_area(boxes) if kind_of(boxes) is Boxes else np.ones(len(boxes), bool)
            changed[name], numbers = boxes[kept], numbers[kept] if name == self.lead else numbers
        for name in self._fields.per_box:
            changed[name] = taken(self._sample[name], numbers)
        return changed


def size_of(picture: Any) -> tuple[int, int] | None:
    """Its height and width."""
    if isinstance(picture, Image.Image):
        return picture.height, picture.width
    pixels = as_numbers(picture)
    if not is_numeric(pixels) or pixels.ndim not in (2, 3):
        return None
    height, width = pixels.shape[1:] if has_channels_first(pixels) else pixels.shape[:2]
    return height, width
