import numpy as np
import pytest
import torch
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional as reference

from pipelines import DataError
from tests.helpers import loader_of, noise, write
from tests.support.loaders import through


def coordinates(height, width):
    return np.dstack([*np.indices((height, width)), np.zeros((height, width))]).astype(np.uint8)


def levels_from_torchvision(path, size, crop, **options):
    picture = ImageOps.exif_transpose(Image.open(path)).convert("RGB")
    expected = reference.center_crop(reference.resize(reference.pil_to_tensor(picture), size), crop)
    chain = {"scale": {"size": size}, "center_crop": {"size": crop}, "to_tensor": {}}
    (batch,) = loader_of({"type": "images", "path": path, **options}, chain)
    return (batch["image"][0] * 255 - expected).abs().mean().item()


@pytest.mark.parametrize(("size", "crop"), [(512, 448), (256, 224), (200, 199), (96, 64), (32, 32)])
def test_photographs_agree_with_torchvision(public, size, crop):
    paths = [*(public / "exif").glob("*.jpg"), *(public / "image_modes").glob("*.jpg")]
    assert max(levels_from_torchvision(path, size, crop) for path in paths) < 0.5


@pytest.mark.parametrize("shape", [(375, 500), (1003, 757), (1200, 1600), (100, 301)])
def test_pictures_of_awkward_sizes_agree_with_torchvision(shape):
    smooth = Image.fromarray(noise(24, 24)).resize(shape[::-1], Image.Resampling.BICUBIC)
    path = write("a.jpg", np.asarray(smooth))
    assert levels_from_torchvision(path, 128, 111) < 0.5
    assert levels_from_torchvision(path, 128, 111, reduced_decoding=False) < 0.01


def test_a_random_resized_crop_is_in_the_same_place_whatever_the_decoding():
    smooth = Image.fromarray(noise(24, 24)).resize((1501, 1203), Image.Resampling.BICUBIC)
    for number in range(8):
        write(f"{number}.jpg", np.asarray(smooth))
    (reduced,), (full,) = (
        loader_of(
            {"type": "images", "path": ".", "reduced_decoding": reduce},
            {"random_resized_crop": {"size": 64}},
        )
        for reduce in (True, False)
    )
    assert 0 < (reduced["image"].float() - full["image"]).abs().mean() < 0.5


def test_scale_takes_a_height_and_width_and_keeps_the_type():
    for dtype in (np.uint8, np.uint16, np.float32):
        batch = through({"scale": {"size": [3, 5]}}, image=[np.full((9, 7), 100, dtype)])
        assert np.allclose(batch["image"], np.full((1, 3, 5), 100))
        assert batch["image"].numpy().dtype == dtype


def test_random_crops_reach_every_place_about_equally():
    batch = through({"random_crop": {"size": [4, 3]}}, image=[coordinates(6, 6)] * 2400)
    corners, counts = batch["image"][:, 0, 0, :2].unique(dim=0, return_counts=True)
    assert corners.tolist() == [[top, left] for top in range(3) for left in range(4)]
    assert 150 < counts.min() <= counts.max() < 250


def test_random_resized_crops_keep_within_their_bounds():
    options = {"size": 50, "scale": [0.2, 0.4], "ratio": [1, 2]}
    image = through({"random_resized_crop": options}, image=[coordinates(200, 200)] * 200)["image"]
    height, width = ((image[:, -1, -1].float() - image[:, 0, 0])[:, :2] * 50 / 49).T
    assert 0.19 < (height * width / 200**2).min() < 0.22
    assert 0.38 < (height * width / 200**2).max() < 0.41
    assert 0.97 < (width / height).min() < (width / height).max() < 2.05


def test_flips_happen_as_often_as_asked_and_to_all_image_fields_alike():
    pictures = [coordinates(2, 2)] * 2000
    masks = [np.array([[0, 1], [0, 1]])] * 2000
    batch = through({"random_flip": {"p": 0.25}}, left=pictures, right=pictures, mask=masks)
    assert 420 < batch["left"][:, 0, 0, 1].sum() < 580
    assert torch.equal(batch["left"], batch["right"])
    assert batch["left"][..., 1].tolist() == batch["mask"].tolist()


def test_a_picture_smaller_than_the_crop_is_refused_or_padded():
    picture = noise(3, 8)
    with pytest.raises(DataError, match=r"(?s)Sample 0: the picture is 3 x 8.*pad=true"):
        through({"random_crop": {"size": 6}}, image=[picture])
    crop = {"center_crop": {"size": 6, "pad": True, "mask_fill": 255}}
    batch = through(crop, image=[picture], mask=[np.ones((3, 8), np.uint8)])
    expected = reference.center_crop(torch.from_numpy(picture).permute(2, 0, 1), [6, 6])
    assert torch.equal(batch["image"][0].permute(2, 0, 1), expected)
    assert batch["mask"][0, :, 0].tolist() == [255, 1, 1, 1, 255, 255]


@pytest.mark.parametrize("edit", [{"random_flip": {"p": 1}}, {"center_crop": {"size": 5}}])
def test_geometry_after_to_tensor_gives_what_it_does_before(edit):
    after = through({"to_tensor": {}, **edit}, image=[noise(8, 9)])
    assert torch.equal(
        after["image"], through({**edit, "to_tensor": {}}, image=[noise(8, 9)])["image"]
    )


def test_a_mask_with_a_channel_axis_is_scaled():
    mask = np.arange(6, dtype=np.uint8).reshape(1, 1, 6).repeat(4, axis=1)
    (scaled,) = through({"scale": {"size": [2, 3], "fields": ["mask"]}}, mask=[mask])["mask"]
    assert scaled.squeeze().tolist() == [[1, 3, 5]] * 2


@pytest.mark.parametrize("cached", [{}, {"cache": {"key": "k"}}])
def test_a_mask_with_its_channel_first_keeps_it_there(cached, cache):
    mask = np.arange(48).reshape(1, 6, 8)
    chain = {"center_crop": {"size": 6}, **cached, "random_flip": {"p": 1}}
    assert through(chain, mask=[mask])["mask"].tolist() == [mask[:, :, 6:0:-1].tolist()]
