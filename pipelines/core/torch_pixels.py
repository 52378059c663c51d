"""The edits of H x W (x C) pixels that torch has vector code for.

Each torch call, and the end of each tensor, hands the GIL to another thread. That costs more than
a small picture's copy, so there are as few as can be.
"""

from types import SimpleNamespace
from typing import Any

import numpy as np

from pipelines.core.protocols import Array


def resized(pixels: Array, size: tuple[int, int], mode: str, mirror: bool = False) -> Array:
    """Of bytes, float32 or float64. With `mirror`, the result is then turned left to right."""
    import torch

    batch = torch.nn.functional.interpolate(_as_batch(pixels), size, mode=mode, antialias=True)
    return _as_pixels(batch.flip(3) if mirror else batch).reshape(*size, *pixels.shape[2:])


def mirrored(pixels: Array) -> Array:
    """NumPy would copy a mirrored view a pixel at a time, which takes longer than a resize."""
    return _as_pixels(_as_batch(pixels).flip(3)).reshape(pixels.shape)


def _as_batch(pixels: Array) -> Any:
    """Of one picture with its channels last. It shares a crop's memory, and is only to be read."""
    import torch

    has_whole_rows = pixels.dtype == np.uint8 and pixels.strides[0] >= pixels[0].nbytes
    if not (pixels[0] if has_whole_rows else pixels).flags.c_contiguous:
        pixels = pixels.copy()
    planes = pixels.reshape(1, *pixels.shape[:2], -1).transpose(0, 3, 1, 2)
    if not planes.flags.writeable:  # of which torch would warn
        interface = planes.__array_interface__
        interface["data"] = interface["data"][0], False
        planes = np.asarray(SimpleNamespace(__array_interface__=interface, owner=planes))
    return torch.from_numpy(planes)


def _as_pixels(batch: Any) -> Array:
    pixels: Array = batch.numpy()[0].transpose(1, 2, 0)
    return pixels
