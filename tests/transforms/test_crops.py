import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as reference

from pipelines import DataError
from tests.helpers import loader_of, noise, write
from tests.support.loaders import through
from tests.support.pictures import coordinates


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
    with pytest.raises(DataError, match=r"(?s)Sample 0: the image is 3 x 8.*pad=true"):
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


@pytest.mark.parametrize("cached", [{}, {"cache": {"key": "k"}}])
def test_a_mask_with_its_channel_first_keeps_it_there(cached, cache):
    mask = np.arange(48).reshape(1, 6, 8)
    chain = {"center_crop": {"size": 6}, **cached, "random_flip": {"p": 1}}
    assert through(chain, mask=[mask])["mask"].tolist() == [mask[:, :, 6:0:-1].tolist()]


@pytest.mark.parametrize("padding", [2, 9])
def test_padding_lets_a_crop_leave_the_picture_by_so_much(padding):
    crop = {"random_crop": {"size": 4, "padding": padding, "mask_fill": 255}}
    picture = noise(4, 4) // 2 + 1
    batch = through(crop, image=[picture] * 900, mask=[np.ones((4, 4), np.uint8)] * 900)
    padded = np.pad(picture, ((padding,) * 2, (padding,) * 2, (0, 0)))
    places = range(2 * padding + 1)
    possible = {padded[y : y + 4, x : x + 4].tobytes() for y in places for x in places}
    found = {each.numpy().tobytes() for each in batch["image"]}
    assert found <= possible
    assert len(found) > 0.8 * len(possible)
    assert torch.equal(batch["mask"] == 255, batch["image"][..., 0] == 0)


@pytest.mark.parametrize(
    "crop",
    [
        {"random_crop": {"size": [5, 7]}},
        {"random_crop": {"size": 14, "pad": True, "padding": 1}},
        {"center_crop": {"size": 5}},
    ],
)
@pytest.mark.parametrize("factor", [2, 3])
def test_a_pair_that_differs_by_a_whole_factor_shares_a_crop(crop, factor):
    low = noise(12, 17)
    high = low.repeat(factor, 0).repeat(factor, 1)
    batch = through(crop | {"random_flip": {}}, high=[high] * 20, low=[low] * 20)
    assert batch["low"].shape[1] == np.ravel(next(iter(crop.values()))["size"])[0]
    enlarged = batch["low"].repeat_interleave(factor, 1).repeat_interleave(factor, 2)
    assert torch.equal(batch["high"], enlarged)


def test_a_pair_keeps_its_factor_through_a_resized_crop():
    low = coordinates(60, 80) * 3
    batch = through(
        {"random_resized_crop": {"size": 20}},
        low=[low] * 9,
        high=[low.repeat(2, 0).repeat(2, 1)] * 9,
    )
    means = batch["high"].float().reshape(9, 20, 2, 20, 2, 3).mean((2, 4))
    assert (means - batch["low"]).abs().mean() < 0.6


@pytest.mark.parametrize("shape", [(25, 34), (24, 51), (13, 17)])
def test_other_sizes_are_refused(shape):
    with pytest.raises(DataError, match=r"Sample 0: .*times a whole number"):
        through({"random_crop": {"size": 4}}, low=[noise(12, 17)], high=[noise(*shape)])


def test_a_small_mask_does_not_enlarge_the_crop_of_its_picture():
    with pytest.raises(DataError, match="smallest image"):
        through({"center_crop": {"size": 4}}, image=[noise(16, 16)], mask=[np.ones((8, 8), int)])
