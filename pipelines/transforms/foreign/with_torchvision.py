"""torchvision's transforms."""

import re
from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_tensor
from pipelines.core.declared import Boxes, ConvertedBoxes, Plane
from pipelines.core.protocols import Sample
from pipelines.transforms.field_choice import (
    Fields,
)
from pipelines.transforms.foreign.boxes import SampleBoxes
from pipelines.transforms.foreign.conversion import (
    Input,
    as_input,
    is_annotation,
    is_interleaved,
    like,
    masks_among,
)
from pipelines.transforms.foreign.libraries import is_sequential, library_of, parts_of
from pipelines.transforms.foreign.plain import OnFields

_TO_TENSOR = {"ToTensor", "PILToTensor"}
_MOVES_PIXELS = re.compile("Crop|Flip|Resize|Rotat|Affine|Perspective|Pad|Elastic|Aug|Zoom|Scale")


class OnTorchvision(OnFields):
    """Gives version 2 tensors, all fields in one call, and version 1 PIL images."""

    def __init__(self, function: Callable[..., Any], fields: Fields, input: Input) -> None:
        parts = list(parts_of(function))
        names = {type(part).__name__ for part in parts}
        self._joint = ".v2." in type(function).__module__ and all(
            ".v2." in type(part).__module__ for part in parts if library_of(part) == "torchvision"
        )
        self._makes_planes = bool(names & {*_TO_TENSOR, "ToImage"})
        is_for_tensors = (self._joint or is_sequential(function)) and not names & _TO_TENSOR
        self._wants_tensors = is_for_tensors or "ToPILImage" in names
        self.moves_pixels = any(map(_MOVES_PIXELS.search, names))
        self._has_foreign_parts = "Lambda" in names or any(
            library_of(part) is None for part in parts
        )
        self._converts_boxes = "ConvertBoundingBoxFormat" in names
        super().__init__(function, fields, input)

    def _geometry_in(self, sample: Sample) -> list[str]:
        return [name for name, value in sample.items() if self._joint and is_annotation(value)]

    def _changed(self, values: Sample) -> Sample:
        masks = masks_among(values)
        if not self._joint:
            if masks and len(values) > 1:
                raise OptionError(
                    "fields: a version 1 transform would treat the mask as an image.\n"
                    "Take it from torchvision.transforms.v2, or name only the image."
                )
            return super()._changed(values)
        results = self.wrapped(*(self._given(v, name in masks) for name, v in values.items()))
        pairs = zip(values.items(), results if len(values) > 1 else [results], strict=True)
        return {name: self._back(value, result) for (name, value), result in pairs}

    def _changed_with_boxes(self, values: Sample, boxes: SampleBoxes) -> Sample:
        import torch
        from torchvision import tv_tensors

        values = boxes.others_among(values)
        if not self._joint and self.moves_pixels:
            raise self._leaves_behind(boxes)
        if not self._joint and self._has_foreign_parts:
            return super()._changed_with_boxes(values, boxes)
        if not self._joint or not (boxes.are_movable or self.moves_pixels):
            return self._changed(values)
        masks = masks_among(values)
        given = {name: self._given(value, name in masks) for name, value in values.items()}
        for name, corners in boxes.movable().items():
            tensor = torch.tensor(corners)
            given[name] = tv_tensors.BoundingBoxes(tensor, format="XYXY", canvas_size=boxes.size)
        # SanitizeBoundingBoxes filters these, which shows the boxes that it has kept.
        results = self.wrapped(given | {"labels": torch.arange(boxes.count)})
        changed = {name: self._back(value, results[name]) for name, value in values.items()}
        moved = {}
        for name in boxes.names:
            format = getattr(results[name], "format", None)
            is_xyxy = format.name == "XYXY" if format else not self._converts_boxes
            moved[name] = as_numbers(results[name]).view(Boxes if is_xyxy else ConvertedBoxes)
        return changed | boxes.replaced(moved, as_numbers(results["labels"]))

    def _call(self, name: str, value: Any, input: Input) -> Any:
        return self._back(value, self.wrapped(self._given(value, False)))

    def _given(self, value: Any, is_mask: bool) -> Any:
        from torchvision import tv_tensors

        if is_annotation(value):
            return value
        if is_mask:
            is_deep = getattr(value, "dtype", None) == np.uint16  # torch can hardly compute with it
            return tv_tensors.Mask(as_input(value.astype(np.int32) if is_deep else value, "tensor"))
        pixels = as_numbers(value)
        is_plain = is_interleaved(value) and pixels.dtype == np.uint8
        usual: Input = "pil" if is_plain and not self._wants_tensors else "tensor"
        input = usual if self._input == "auto" else self._input
        given = as_input(value, input)
        if input != "tensor":
            return given
        if is_interleaved(value):
            given = given.reshape(*given.shape[:2], -1).permute(2, 0, 1)
        return tv_tensors.Image(given) if self._joint else given

    def _back(self, value: Any, result: Any) -> Any:
        """Pixels that are still bytes go back to H x W x C, for the transforms that follow."""
        if isinstance(value, Plane) and is_annotation(result):
            return as_numbers(result).astype(value.dtype, copy=False)
        if is_tensor(result) and not self._makes_planes and is_interleaved(value):
            pixels = as_numbers(result)
            if pixels.ndim == 3 and pixels.dtype == np.uint8:
                return pixels.transpose(1, 2, 0)
        return like(value, result)
