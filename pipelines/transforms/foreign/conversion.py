"""What a field's value is, and how it becomes an array, a tensor or a PIL image."""

from typing import Any, Literal, TypeAlias

import numpy as np
from PIL import Image

from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.declared import Plane
from pipelines.core.edits import to_pillow
from pipelines.core.protocols import Sample
from pipelines.transforms.field_choice import (
    has_channels_first,
    is_mask,
)

Input: TypeAlias = Literal["auto", "numpy", "tensor", "pil"]


def masks_among(values: Sample) -> list[str]:
    """Those so named or declared, and planes of whole numbers beside a picture of another kind."""
    arrays = {name: as_numbers(value) for name, value in values.items()}
    first, *_ = arrays.values()
    kind = getattr(first, "ndim", 0), getattr(first, "dtype", None)
    return [
        name
        for name, each in arrays.items()
        if is_numeric(each) and not is_annotation(values[name])
        if is_mask(name, each)
        or (isinstance(each, Plane) and each.ndim == 2 and len(values) > 1)
        or (each.ndim == 2 and each.dtype.kind in "biu" and (2, each.dtype) != kind)
    ]


def is_annotation(value: Any) -> bool:
    """torchvision's boxes, key points and masks, or a dict that holds some."""
    if isinstance(value, dict):
        return any(map(is_annotation, value.values()))
    kind = type(value)
    return kind.__module__.startswith("torchvision.tv_tensors") and kind.__name__ != "Image"


def is_interleaved(value: Any) -> bool:
    """Whether it is a picture as files hold them, with its channels last if it has any."""
    if isinstance(value, Image.Image):
        return True
    return isinstance(value, np.ndarray) and value.ndim in (2, 3) and not has_channels_first(value)


def as_input(value: Any, input: Input) -> Any:
    if input == "auto" or (input == "pil" and isinstance(value, Image.Image)):
        return value
    if input == "tensor" and is_tensor(value):
        return value
    array = np.asarray(as_numbers(value))
    if input == "numpy":
        return array
    if input == "tensor":
        import torch

        return torch.from_numpy(array.copy())
    if array.dtype == np.int64:  # a mask
        array = array.astype(np.int32)
    return to_pillow(array)


def like(value: Any, result: Any) -> Any:
    """A PIL image becomes an array again if it was made from one."""
    if not isinstance(result, Image.Image) or not isinstance(value, np.ndarray):
        return result
    pixels = np.array(result, np.int64 if value.dtype == np.int64 else None)
    return np.atleast_3d(pixels) if value.ndim == 3 else pixels
