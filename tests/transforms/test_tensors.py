import numpy as np
import pytest
import torch
from torchvision.transforms.v2 import functional as reference

from pipelines import DataError
from tests.helpers import Arrays, column, loader_of, noise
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


@pytest.mark.parametrize("at", [0, 1])
def test_one_grey_picture_is_a_bad_sample_for_normalize(at):
    pictures = [noise(8, 8), noise(8, 8)]
    pictures[at] = pictures[at][..., :1]
    source, chain = Arrays(image=pictures, n=[0, 1]), {"to_tensor": {}, "normalize": {}}
    with pytest.raises(DataError, match=f'Sample {at}: .*"image" has 1 channels'):
        list(loader_of(source, chain))
    assert column(loader_of(source, chain, on_error="skip"), "n") == [1 - at]


def test_a_sample_that_is_unlike_the_first_is_named_by_any_of_our_transforms():
    with pytest.raises(DataError, match='Sample 1: the transform "scale" failed'):
        through({"scale": {"size": 4}}, image=[noise(8, 8), "a.png"])
