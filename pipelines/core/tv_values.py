"""Tells torchvision's `tv_tensors` that lie on a picture, without importing torchvision."""

from typing import Any

from pipelines.core.columns import is_tensor


def tv_kind(value: Any) -> str | None:
    name = type(value).__name__
    return name if name in ("BoundingBoxes", "Mask", "KeyPoints") and is_tensor(value) else None


def is_tv_mask(value: Any) -> bool:
    return tv_kind(value) == "Mask"


def holds_tv_values(value: Any) -> bool:
    """Itself, or within a dict such as a detector's target."""
    if isinstance(value, dict):
        return any(map(holds_tv_values, value.values()))
    return tv_kind(value) is not None
