"""torchvision's transforms."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers, is_tensor
from pipelines.core.protocols import Sample
from pipelines.transforms.field_choice import (
    Fields,
)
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
        super().__init__(function, fields, input)

    def _geometry_in(self, sample: Sample) -> list[str]:
        return [name for name, value in sample.items() if self._joint and is_annotation(value)]

    def _changed(self, values: Sample) -> Sample:
        masks = masks_among(values)
        if not self._joint:
            if masks and len(values) > 1:
                raise OptionError(
                    "fields: a version 1 transform would treat the mask as a picture.\n"
                    "Take it from torchvision.transforms.v2, or name only the picture."
                )
            return super()._changed(values)
        results = self.wrapped(*(self._given(v, name in masks) for name, v in values.items()))
        pairs = zip(values.items(), results if len(values) > 1 else [results], strict=True)
        return {name: self._back(value, result) for (name, value), result in pairs}

    def _call(self, name: str, value: Any, input: Input) -> Any:
        return self._back(value, self.wrapped(self._given(value, False)))

    def _given(self, value: Any, is_mask: bool) -> Any:
        from torchvision import tv_tensors

        if is_annotation(value):
            return value
        if is_mask:
            return tv_tensors.Mask(as_input(value, "tensor"))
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
        if is_tensor(result) and not self._makes_planes and is_interleaved(value):
            pixels = as_numbers(result)
            if pixels.ndim == 3 and pixels.dtype == np.uint8:
                return pixels.transpose(1, 2, 0)
        return like(value, result)
