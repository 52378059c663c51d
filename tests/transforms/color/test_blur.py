import numpy as np
import pytest
from torchvision.transforms.v2 import functional as reference

from pipelines import ConfigError
from tests.support.loaders import through
from tests.support.pictures import photograph, planes


@pytest.mark.parametrize("kernel", [3, 23, [3, 9], None])
@pytest.mark.parametrize("sigma", [0.1, 0.8, 2.0])
@pytest.mark.parametrize("picture", [photograph(), photograph()[..., :1] / np.float32(255)])
def test_it_is_torchvisions(kernel, sigma, picture):
    (ours,) = through({"gaussian_blur": {"kernel_size": kernel, "sigma": sigma}}, image=[picture])[
        "image"
    ]
    expected = reference.gaussian_blur(planes(picture), kernel or 31, sigma)
    apart = (ours.permute(2, 0, 1).double() - expected).abs()
    assert ours.dtype == expected.dtype
    assert apart.max() <= (1e-4 if ours.is_floating_point() else 1)
    assert apart.mean() < 0.01


def test_sigma_covers_its_range():
    point = np.zeros((21, 21, 1), np.float32)
    point[10, 10] = 1
    blurred = through({"gaussian_blur": {"sigma": [1, 2]}}, image=[point] * 200)["image"].numpy()
    sigmas = np.sqrt(blurred.sum((2, 3)) @ np.arange(-10, 11) ** 2)
    assert 0.99 < sigmas.min() < 1.05 < 1.95 < sigmas.max() < 2.01


def test_an_even_kernel_is_refused():
    with pytest.raises(ConfigError, match="Make it odd"):
        through({"gaussian_blur": {"kernel_size": 4}}, image=[photograph()])
