import numpy as np
import torch
from torchvision.transforms.v2 import functional as reference

from tests.helpers import noise
from tests.support.loaders import through


def test_to_tensor_and_normalize_equal_torchvisions():
    picture, mean, std = noise(5, 7), [0.4, 0.5, 0.6], [0.1, 0.2, 0.3]
    expected = torch.from_numpy(picture).permute(2, 0, 1) / 255
    assert torch.equal(through({"to_tensor": {}}, image=[picture])["image"][0], expected)
    batch = through({"to_tensor": {}, "normalize": {"mean": mean, "std": std}}, image=[picture])
    torch.testing.assert_close(batch["image"][0], reference.normalize(expected, mean, std))


def test_to_tensor_gives_grey_a_channel_and_scales_by_depth():
    batch = through({"to_tensor": {}}, image=[np.array([[0, 65535]], np.uint16)])
    assert batch["image"].tolist() == [[[[0.0, 1.0]]]]
