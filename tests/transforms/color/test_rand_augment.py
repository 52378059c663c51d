import numpy as np
import pytest
import torch
from PIL import Image
from torchvision.transforms import InterpolationMode, v2

from pipelines import DataError
from tests.helpers import noise
from tests.support.detection import assert_boxes_lie_on_their_objects, scenes
from tests.support.loaders import through
from tests.support.pictures import levels_apart, photograph

PICTURE = photograph() // 4 * 3 + 30  # or autocontrast would have nothing to do
THEIRS = {
    name.lower().replace("color", "saturation").replace("rx", "r_x").replace("ry", "r_y")
    .replace("ex", "e_x").replace("ey", "e_y"): name
    for name in v2.RandAugment._AUGMENTATION_SPACE
}  # fmt: skip


def torchvisions(name, magnitude, interpolation="nearest", fill=None):
    """Its results for each sign."""
    transform = v2.RandAugment(fill=fill)
    space, is_signed = transform._AUGMENTATION_SPACE[THEIRS[name]]
    amounts = space(31, *PICTURE.shape[:2])
    amount = 0.0 if amounts is None else float(amounts[magnitude])
    how = InterpolationMode(interpolation), transform._fill
    return [
        transform._apply_image_or_video_transform(
            Image.fromarray(PICTURE), THEIRS[name], each, *how
        )
        for each in ([amount, -amount] if is_signed else [amount])
    ]


def distances(options, expected, count=12):
    images = through({"rand_augment": {"ops": 1, **options}}, image=[PICTURE] * count)["image"]
    return np.array([[levels_apart(ours, each) for each in expected] for ours in images])


@pytest.mark.parametrize("name", THEIRS)
def test_each_operation_is_torchvisions_with_either_sign(name):
    for magnitude in (0, 4, 9, 17, 30):
        apart = distances({"among": [name], "magnitude": magnitude}, torchvisions(name, magnitude))
        # torchvision has the amounts as float32, so a tie may go the other way.
        assert max(apart.min(axis=0).max(), apart.min(axis=1).max()) < 0.25


@pytest.mark.parametrize("how", ["bilinear", "bicubic"])
def test_interpolation_and_fill_are_torchvisions(how):
    options = {"among": ["rotate"], "interpolation": how, "fill": [9, 99, 199]}
    assert distances(options, torchvisions("rotate", 9, how, [9, 99, 199])).min(axis=1).max() < 0.01


def test_all_operations_are_equally_likely():
    expected = [(name, each) for name in THEIRS for each in torchvisions(name, 9)]
    nearest = distances({}, [each for _, each in expected], 700).argmin(axis=1)
    names, counts = np.unique([expected[at][0] for at in nearest], return_counts=True)
    assert len(names) == 14
    assert 28 < counts.min() <= counts.max() < 75


WARPS = ["shear_x", "shear_y", "translate_x", "translate_y", "rotate"]


def test_a_mask_moves_as_its_picture_does():
    picture = noise(40, 56) // 2 + 1
    step = {"rand_augment": {"ops": 3, "magnitude": 20, "among": WARPS, "mask_fill": -1}}
    batch = through(step, image=[picture] * 40, mask=[picture[..., 0]] * 40)
    red = batch["image"][..., 0].long()
    assert (red == 0).any()
    assert torch.equal(batch["mask"], red.where(red > 0, -1))


@pytest.mark.parametrize("name", WARPS)
def test_boxes_stay_around_their_objects(tmp_path, name):
    step = {"ops": 1, "magnitude": 6, "among": [name]}
    chain = {"center_crop": {"size": [60, 80], "pad": True}, "rand_augment": step}
    (batch,) = scenes(tmp_path, chain, counts=(3, 0, 1, 3) * 4)
    assert_boxes_lie_on_their_objects(batch, within=1.01)
    assert len({tuple(each[0].tolist()) for each in batch["boxes"] if len(each)}) == 2


def test_boxes_that_are_pushed_out_go_with_their_labels(tmp_path):
    step = {"ops": 1, "magnitude": 30, "among": ["translate_x"]}
    (batch,) = scenes(tmp_path, {"rand_augment": step}, counts=(3,) * 8)
    assert_boxes_lie_on_their_objects(batch)
    assert {tuple(each.tolist()) for each in batch["labels"]} == {(1, 2), (2, 3)}


def test_fields_of_two_sizes_are_refused():
    with pytest.raises(DataError, match="cannot warp fields of different sizes"):
        through({"rand_augment": {}}, low=[noise(8, 8)], high=[noise(16, 16)])
