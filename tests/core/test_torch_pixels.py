import numpy as np
import pytest
import torch

from pipelines.core.edits import Flip, Resize, edited

VIEWS = {
    "whole": lambda pixels: pixels,
    "crop": lambda pixels: pixels[3:20, 5:27],
    "one column": lambda pixels: pixels[:, 4:5][:, ::-1],
    "one row": lambda pixels: pixels[4:5][::-1],
    "upside down": lambda pixels: pixels[::-1],
    "sideways": lambda pixels: pixels.swapaxes(0, 1),
    "repeated row": lambda pixels: np.broadcast_to(pixels[0], pixels.shape),
}


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("view", VIEWS)
@pytest.mark.parametrize("channels", [(), (1,), (3,), (4,), (6,)])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16, np.float32])
def test_any_view_is_edited_as_its_copy_is_and_stays_untouched(view, channels, dtype):
    stored = np.random.default_rng(0).integers(0, 256, (24, 30, *channels)).astype(dtype)
    stored.flags.writeable, before = False, stored.copy()
    pixels = VIEWS[view](stored)
    plain = torch.from_numpy(np.atleast_3d(pixels).astype("f4")).permute(2, 0, 1)[None]
    exact = torch.nn.functional.interpolate(plain, (11, 40), mode="bilinear", antialias=True)

    resized = edited(pixels, [Resize(11, 40)], is_mask=False)
    assert resized.dtype == dtype
    assert np.abs(np.atleast_3d(resized) - exact[0].permute(1, 2, 0).numpy()).max() <= 1.01
    assert np.array_equal(resized, edited(pixels.copy(), [Resize(11, 40)], is_mask=False))
    assert np.array_equal(edited(pixels, [Resize(11, 40), Flip(1)], False), resized[:, ::-1])
    assert np.array_equal(edited(pixels, [Flip(1)], is_mask=False), pixels[:, ::-1])
    assert np.array_equal(stored, before)
