import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms import InterpolationMode
from torchvision.transforms.v2 import functional as reference

from pipelines import ConfigError
from tests.helpers import loader_of, noise, write
from tests.support.loaders import through
from tests.support.pictures import levels_apart, photograph, planes, portrait


def levels_from_torchvision(path, size, crop, interpolation="bilinear", **options):
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    scaled = reference.resize(picture, size, InterpolationMode(interpolation))
    if interpolation != "lanczos":
        scaled = reference.resize(planes(picture), size, InterpolationMode(interpolation))
    expected = reference.center_crop(reference.to_image(scaled), crop)
    chain = {
        "scale": {"size": size, "interpolation": interpolation},
        "center_crop": {"size": crop},
        "to_tensor": {},
    }
    (batch,) = loader_of({"type": "images", "path": path, **options}, chain)
    return (batch["image"][0] * 255 - expected).abs().mean().item()


@pytest.mark.parametrize(("size", "crop"), [(512, 448), (256, 224), (200, 199), (96, 64), (32, 32)])
@pytest.mark.parametrize("how", ["bilinear", "bicubic", "lanczos"])
def test_photographs_agree_with_torchvision(public, size, crop, how):
    paths = [*(public / "exif").glob("*.jpg"), *(public / "image_modes").glob("*.jpg")]
    assert max(levels_from_torchvision(path, size, crop, how) for path in paths) < 0.5


@pytest.mark.parametrize("shape", [(375, 500), (1003, 757), (1200, 1600), (100, 301)])
def test_pictures_of_awkward_sizes_agree_with_torchvision(shape):
    smooth = Image.fromarray(noise(24, 24)).resize(shape[::-1], Image.Resampling.BICUBIC)
    path = write("a.jpg", np.asarray(smooth))
    assert levels_from_torchvision(path, 128, 111) < 0.5
    assert levels_from_torchvision(path, 128, 111, reduced_decoding=False) < 0.01


def test_scale_takes_a_height_and_width_and_keeps_the_type():
    for dtype in (np.uint8, np.uint16, np.float32):
        batch = through({"scale": {"size": [3, 5]}}, image=[np.full((9, 7), 100, dtype)])
        assert np.allclose(batch["image"], np.full((1, 3, 5), 100))
        assert batch["image"].numpy().dtype == dtype


def test_a_mask_with_a_channel_axis_is_scaled():
    mask = np.arange(6, dtype=np.uint8).reshape(1, 1, 6).repeat(4, axis=1)
    (scaled,) = through({"scale": {"size": [2, 3], "fields": ["mask"]}}, mask=[mask])["mask"]
    assert scaled.squeeze().tolist() == [[1, 3, 5]] * 2


@pytest.mark.parametrize("size", [64, 235, 700])
def test_bicubic_agrees_with_torchvision(size):
    assert levels_from_torchvision(portrait(), size, 64, "bicubic") < 0.5


def test_nearest_makes_no_new_level():
    scale = {"scale": {"size": [31, 90], "interpolation": "nearest"}}
    (scaled,) = through(scale, image=[photograph()])["image"]
    expected = reference.resize(planes(photograph()), [31, 90], InterpolationMode.NEAREST_EXACT)
    assert levels_apart(scaled, expected) == 0


@pytest.mark.parametrize("how", ["bicubic", "lanczos"])
@pytest.mark.parametrize("dtype", [np.uint8, np.uint16])
def test_a_sharp_edge_does_not_wrap_around(how, dtype):
    edge = np.repeat([[0] * 8 + [np.iinfo(dtype).max] * 8], 16, axis=0).astype(dtype)
    (scaled,) = through({"scale": {"size": 40, "interpolation": how}}, image=[edge])["image"]
    assert (scaled.numpy()[0] > edge.max() / 2).tolist() == [False] * 20 + [True] * 20


@pytest.mark.parametrize("shape", [(30, 100), (100, 33), (50, 50), (41, 57)])
@pytest.mark.parametrize("size", [40, None])
def test_max_size_rounds_as_torchvision_does(shape, size):
    (scaled,) = through({"scale": {"size": size, "max_size": 70}}, image=[noise(*shape)])["image"]
    assert levels_apart(scaled, reference.resize(planes(noise(*shape)), size, max_size=70)) == 0


def test_a_random_scale_reaches_every_size_and_masks_follow():
    chain = {"random_scale": {"size": [4, 7]}, "pad": {"axes": 2}}
    batch = through(chain, image=[noise(6, 12)] * 80, mask=[np.ones((6, 12), np.uint8)] * 80)
    assert set(batch["mask"].sum((1, 2)).tolist()) == {2 * n * n for n in range(4, 8)}
    assert torch.equal(batch["mask"].bool(), batch["image_mask"])


@pytest.mark.parametrize("options", [{}, {"size": [3, 4], "max_size": 9}])
def test_sizes_that_say_nothing_or_too_much_are_refused(options):
    with pytest.raises(ConfigError, match=r"transforms.scale.(max_)?size is"):
        through({"scale": options}, image=[noise(4, 4)])
