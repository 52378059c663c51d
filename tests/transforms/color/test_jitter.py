import itertools

import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms.v2 import functional as reference

from pipelines import ConfigError, DataError
from tests.helpers import Arrays, assert_same_batches, loader_of, noise
from tests.support.loaders import through
from tests.support.pictures import levels_apart, photograph, planes

PICTURE = photograph()
ALL = {
    "color_jitter": {"brightness": 0.4, "contrast": 0.4, "saturation": 0.4, "hue": 0.1},
    "random_grayscale": {"p": 0.5},
    "random_solarize": {},
    "rand_augment": {},
}


@pytest.mark.parametrize(
    ("quality", "amount"),
    [
        *itertools.product(["brightness", "contrast", "saturation"], [0.0, 0.6, 1.7]),
        *itertools.product(["hue"], [-0.5, -0.13, 0.04, 0.5]),
    ],
)
@pytest.mark.parametrize("channels", [1, 3])
def test_each_quality_is_torchvisions(quality, amount, channels):
    picture = PICTURE[..., :channels]
    (ours,) = through({"color_jitter": {quality: [amount, amount]}}, image=[picture])["image"]
    adjust = getattr(reference, f"adjust_{quality}")
    on_pillow = adjust(reference.to_pil_image(planes(picture)), amount)
    assert levels_apart(ours, reference.pil_to_tensor(on_pillow)) == 0
    assert levels_apart(ours, adjust(planes(picture), amount)) < 1.5


def test_amounts_cover_their_range_and_come_in_either_order():
    grey = [np.full((2, 2, 3), 100, np.uint8)] * 600
    levels = through({"color_jitter": {"brightness": 0.4}}, image=grey)["image"][:, 0, 0, 0]
    assert 60 <= levels.min() < 62 < 137 < levels.max() <= 140
    both = {"color_jitter": {"brightness": [2, 2], "contrast": [0.5, 0.5]}}
    _, counts = through(both, image=[PICTURE] * 100)["image"].unique(dim=0, return_counts=True)
    assert len(counts) == 2
    assert counts.min() > 35


@pytest.mark.parametrize(
    ("step", "expected"),
    [
        ({"random_grayscale": {}}, lambda each: reference.rgb_to_grayscale(each, 3)),
        ({"random_solarize": {"threshold": 90}}, lambda each: reference.solarize(each, 90)),
        ({"color_jitter": {"contrast": [2, 2]}}, lambda each: reference.adjust_contrast(each, 2)),
    ],
)
def test_it_happens_as_often_as_asked_and_as_in_torchvision(step, expected):
    ((name, options),) = step.items()
    images = through({name: options | {"p": 0.25}}, image=[PICTURE] * 400)["image"]
    changed = [each for each in images if not np.array_equal(each, PICTURE)]
    assert 70 < len(changed) < 130
    assert {levels_apart(each, expected(Image.fromarray(PICTURE))) for each in changed} == {0}


@pytest.mark.parametrize("name", [*ALL, "gaussian_blur", "random_erasing"])
def test_pairs_and_frames_get_the_same_draws_and_the_source_stays(name):
    picture = PICTURE.copy()
    clip, mask = np.stack([picture] * 2), picture[..., 0] // 64
    step = {name: ALL.get(name, {}) | {"fields": ["left", "right", "clip"]}}
    batch = through(step, left=[picture] * 12, right=[picture] * 12, clip=[clip] * 12)
    assert len(batch["left"].unique(dim=0)) > 1
    for other in (batch["right"], batch["clip"][:, 0], batch["clip"][:, 1]):
        assert torch.equal(batch["left"], other)
    assert np.array_equal(picture, PICTURE)
    if name != "rand_augment":
        batch = through({name: ALL.get(name, {})}, image=[picture] * 12, mask=[mask] * 12)
        assert batch["mask"].tolist() == [mask.tolist()] * 12


@pytest.mark.parametrize("name", ALL)
def test_after_to_tensor_it_gives_what_it_does_before(name):
    before = through({name: ALL[name], "to_tensor": {}}, image=[PICTURE] * 12)
    assert_same_batches(
        [through({"to_tensor": {}, name: ALL[name]}, image=[PICTURE] * 12)], [before]
    )


def test_deeper_pictures_are_refused_even_when_skipping():
    chain = {"to_tensor": {}, "normalize": {}, "color_jitter": {"hue": 0.1}}
    with pytest.raises(ConfigError, match=r"(?s)transforms.color_jitter.*before=to_tensor"):
        list(loader_of(Arrays(image=[PICTURE]), chain, on_error="skip"))
    with pytest.raises(ConfigError, match="uint16"):
        through({"random_solarize": {"p": 1}}, image=[PICTURE.astype(np.uint16)])
    with pytest.raises(DataError, match=r"Sample 1: .*4 channels"):
        through({"random_solarize": {"p": 1}}, image=[PICTURE, np.zeros((9, 9, 4), np.uint8)])


@pytest.mark.parametrize("options", [{}, {"hue": 0.6}, {"contrast": [2, 1]}, {"brightness": -1}])
def test_senseless_options_are_refused(options):
    with pytest.raises(ConfigError, match=r"transforms\.color_jitter\."):
        through({"color_jitter": options}, image=[PICTURE])


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_workers_change_nothing_and_threads_stay_threads(mode):
    source = [{"image": noise(230, 240, n), "label": n % 3} for n in range(12)]
    chain = ALL | {"gaussian_blur": {}, "to_tensor": {}, "random_erasing": {"value": "random"}}
    chain |= {"mixup": {"classes": 3, "alpha": 1, "cutmix_alpha": 1}}
    state = torch.get_rng_state()
    with loader_of(source, chain, batch_size=3, workers=2, mode=mode) as loader:
        assert_same_batches(list(loader), list(loader_of(source, chain, batch_size=3)))
        assert loader.stats()["mode"] == mode
    assert torch.equal(state, torch.get_rng_state())
