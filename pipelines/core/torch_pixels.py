"""The edits of H x W (x C) pixels that torch has vector code for.

Each torch call, and the end of each tensor, hands the GIL to another thread. That costs more than
a small picture's copy, so there are as few as can be.
"""

from typing import Any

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
    """Of one picture with its channels last. NumPy copies a crop faster than torch would."""
    import torch

    flags = pixels.flags
    if not (flags.c_contiguous and flags.writeable):  # torch would warn of the second
        pixels = pixels.copy()
    return torch.from_numpy(pixels.reshape(1, *pixels.shape[:2], -1).transpose(0, 3, 1, 2))


def _as_pixels(batch: Any) -> Array:
    pixels: Array = batch.numpy()[0].transpose(1, 2, 0)
    return pixels
