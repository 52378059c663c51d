import numpy as np
import pytest
import torch
from helpers import Arrays, column, loader_of, noise, numbers, write
from PIL import Image, ImageOps
from torchvision.transforms.v2 import functional as reference

import pipelines
from pipelines import ConfigError, DataError


def through(transforms, **columns):
    (batch,) = loader_of(Arrays(**columns), transforms, batch_size=10_000)
    return batch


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


def test_to_tensor_and_normalize_equal_torchvisions():
    picture, mean, std = noise(5, 7), [0.4, 0.5, 0.6], [0.1, 0.2, 0.3]
    expected = torch.from_numpy(picture).permute(2, 0, 1) / 255
    assert torch.equal(through({"to_tensor": {}}, image=[picture])["image"][0], expected)
    batch = through({"to_tensor": {}, "normalize": {"mean": mean, "std": std}}, image=[picture])
    torch.testing.assert_close(batch["image"][0], reference.normalize(expected, mean, std))


def test_to_tensor_gives_grey_a_channel_and_scales_by_depth():
    batch = through({"to_tensor": {}}, image=[np.array([[0, 65535]], np.uint16)])
    assert batch["image"].tolist() == [[[[0.0, 1.0]]]]


@pytest.mark.parametrize("edit", [{"random_flip": {"p": 1}}, {"center_crop": {"size": 5}}])
def test_geometry_after_to_tensor_gives_what_it_does_before(edit):
    after = through({"to_tensor": {}, **edit}, image=[noise(8, 9)])
    assert torch.equal(
        after["image"], through({**edit, "to_tensor": {}}, image=[noise(8, 9)])["image"]
    )


def test_pad_rounds_up_fixes_a_length_and_never_cuts():
    rows = [[1, 2, 3], [], [4]]
    batch = through({"pad": {"multiple_of": 4}}, ids=rows, label=[0, 1, 2], text=["a", "b", "c"])
    assert list(batch) == ["ids", "label", "text", "ids_mask"]
    assert batch["ids"].tolist() == [[1, 2, 3, 0], [0] * 4, [4, 0, 0, 0]]
    assert (batch["ids"].dtype, batch["ids_mask"].dtype) == (torch.int64, torch.bool)
    assert through({"pad": {"length": 7}}, ids=rows)["ids_mask"].shape == (3, 7)
    with pytest.raises(DataError, match="length=2"):
        through({"pad": {"length": 2}}, ids=rows)


def test_pad_can_cover_several_axes():
    rows = [np.ones((1, 2), int), np.full((2, 1), 2)]
    with pytest.raises(DataError, match="axes=2"):
        through({"pad": {}}, x=rows)
    batch = through({"pad": {"axes": 2}}, x=rows)
    assert batch["x"].tolist() == [[[1, 1], [0, 0]], [[2, 0], [2, 0]]]
    assert torch.equal(batch["x_mask"], batch["x"] > 0)


def test_cast_and_select():
    chain = {
        "cast": {"dtype": "float16", "fields": "a"},
        "select": {"fields": {"a": "x", "b": "b"}},
    }
    batch = through(chain, a=[1, 2], b=[3, 4], c=[5, 6])
    assert {name: value.dtype for name, value in batch.items()} == {
        "x": torch.float16,
        "b": torch.int64,
    }


@pytest.mark.parametrize(
    ("transforms", "error", "message"),
    [
        ({"cast": {"dtype": "int8"}}, DataError, "Sample 0.*int8 cannot hold"),
        ({"pad": {"value": -1}}, ConfigError, "transforms.pad.value is -1"),
        ({"select": {"fields": ["idz"]}}, ConfigError, 'Did you mean "ids"'),
        ({"scale": {"size": 4}}, ConfigError, "transforms.scale.fields"),
        ({"normalize": {}}, ConfigError, "to_tensor or cast"),
        ({"pad": {"before": "x"}}, ConfigError, 'no transform "x"'),
        ({"pad": {"before": "pad"}}, ConfigError, "circle"),
        ({"pad": {"onyl": "train"}}, ConfigError, 'Did you mean "only"'),
    ],
)
def test_a_transform_that_cannot_apply_says_why(transforms, error, message):
    with pytest.raises(error, match=message):
        through(transforms, ids=[np.array([300], np.uint16)])


class Append:
    def __init__(self, digit: int) -> None:
        self.digit = digit

    def __call__(self, sample, rng):
        return {"value": sample["value"] * 10 + self.digit}


@pytest.mark.parametrize(("split", "expected"), [("train", 4312), ("val", 4315)])
def test_before_only_and_null_decide_what_runs(split, expected):
    def append(digit, **placing):
        return {"_target_": f"{__name__}.Append", "digit": digit, **placing}

    chain = {
        "one": append(1),
        "gone": None,
        "two": append(2, only="train"),
        "four": append(4, before="three"),
        "three": append(3, before="one"),
        "five": append(5, only="eval"),
    }
    assert column(numbers(1, transforms=chain, split=split), "value") == [expected]


class Draw:
    def __init__(self, into: str = "drawn") -> None:
        self.into = into

    def __call__(self, sample, rng):
        return {**sample, self.into: rng.random()}


def drawn(name="draw", epoch=0, others=None, **options):
    loader = numbers(
        20, transforms={**(others or {}), name: {"_target_": f"{__name__}.Draw"}}, **options
    )
    loader.set_epoch(epoch)
    batches = list(loader)
    return sorted(zip(column(batches, "value"), column(batches, "drawn"), strict=True))


def test_randomness_depends_on_seed_epoch_sample_repeat_and_name_alone():
    usual = drawn()
    other = {"other": {"_target_": f"{__name__}.Draw", "into": "other"}}
    assert usual == drawn(batch_size=3, shuffle=True) == drawn(others=other)
    padded = drawn(batch_size=60, sharding={"tail": "pad"})
    assert set(usual) < set(padded)
    everything = padded + drawn(seed=1) + drawn(epoch=1) + drawn(name="x")
    assert len({number for _, number in everything}) == 120


def test_live_transforms_see_arrays_and_a_collate_function_sees_samples():
    write("cat/a.png", noise(8, 8))
    config = {"source": {"type": "images", "path": "."}, "transforms": {"scale": {"size": 4}}}
    loader = pipelines.build(
        config,
        transforms=[lambda sample: {"shape": str(sample["image"].shape)}],
        collate=lambda samples: tuple(sample["shape"] for sample in samples),
    )
    assert list(loader) == [("(4, 4, 3)",)]


def test_a_failing_transform_names_the_sample_and_its_own_line():
    config = {"source": {"type": "npy", "path": write("a.npy", np.array([1, 0]))}}
    loader = pipelines.build(config, transforms=[lambda sample: {"x": 1 // int(sample["data"])}])
    with pytest.raises(DataError, match=r"a\.npy, row 1.*ZeroDivisionError.*test_transforms\.py"):
        list(loader)
