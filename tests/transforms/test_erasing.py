import numpy as np
import pytest
import torch
from torchvision.transforms import v2

from pipelines import ConfigError
from tests.support.loaders import through

WHITE = np.full((40, 60, 3), 255, np.uint8)


def sides(erased):
    return erased.any(-1).sum(-1), erased.any(-2).sum(-1)


@pytest.mark.parametrize("options", [{}, {"p": 0.9, "scale": [0.1, 0.2], "ratio": [2, 3]}])
def test_rectangles_are_spread_as_torchvisions(options):
    chain = {"to_tensor": {}, "random_erasing": options}
    ours = through(chain, image=[WHITE] * 2000)["image"][:, 0] == 0
    torch.manual_seed(0)
    erase = v2.RandomErasing(**options)
    theirs = torch.stack([erase(torch.ones(1, 40, 60))[0] == 0 for _ in range(2000)])
    assert torch.equal(ours.sum((1, 2)), torch.mul(*sides(ours)))
    for own, other in zip(sides(ours), sides(theirs), strict=True):
        assert abs(own.float().mean() - other.float().mean()) < 1
        assert abs(own.float().std() - other.float().std()) < 1
    assert (ours.float().mean(0) - theirs.float().mean(0)).abs().max() < 0.07


def test_it_fills_with_a_value_for_each_channel_or_with_noise():
    (bytes_,) = through({"random_erasing": {"p": 1, "value": [1, 2, 3]}}, image=[WHITE])["image"]
    assert bytes_.reshape(-1, 3).unique(dim=0).tolist() == [[1, 2, 3], [255] * 3]
    chain = {"to_tensor": {}, "random_erasing": {"p": 1, "value": "random"}}
    images = through(chain, image=[WHITE] * 20)["image"]
    noise = images[images != 1]
    assert (abs(noise.mean()) < 0.05, abs(noise.std() - 1) < 0.05) == (True, True)


def test_a_cached_picture_is_not_written_to(cache):
    chain = {"center_crop": {"size": 40}, "cache": {"key": "k"}}
    through(chain | {"random_erasing": {"p": 1}}, image=[WHITE])
    assert through(chain, image=[WHITE])["image"].min() == 255


@pytest.mark.parametrize("value", [0.5, 300, [1, 2]])
def test_a_value_that_does_not_fit_is_refused(value):
    with pytest.raises(ConfigError, match="3 channels of uint8"):
        through({"random_erasing": {"p": 1, "value": value}}, image=[WHITE])
