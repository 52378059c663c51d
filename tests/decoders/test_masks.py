import numpy as np
import pytest
import torch
from PIL import Image

from pipelines import DataError
from tests.helpers import Arrays
from tests.support.decoding import decoded, encoded

CLASSES = np.array([[0, 2], [1, 2]], np.uint8)
COLORS = [[200, 0, 0], [0, 0, 0], [0, 9, 255]]
COLORED = np.array(COLORS, np.uint8)[CLASSES]


def palette_picture():
    picture = Image.fromarray(CLASSES)
    picture.putpalette(np.ravel(COLORS).tolist())
    return picture


def mask_of(value, transforms=None, **options):
    (batch,) = decoded(Arrays(gt=[value]), {"gt": {"type": "mask", **options}}, transforms)
    assert batch["gt"].dtype == torch.int64
    return batch["gt"][0].tolist()


@pytest.mark.parametrize("value", [encoded(palette_picture()), palette_picture(), CLASSES])
def test_a_mask_gives_its_stored_numbers_under_any_name(value):
    assert mask_of(value) == CLASSES.tolist()
    larger = mask_of(value, {"scale": {"size": 4}, "to_tensor": {}})
    assert larger == CLASSES.repeat(2, 0).repeat(2, 1).tolist()


@pytest.mark.parametrize("value", [encoded(COLORED), encoded(palette_picture()), COLORED])
def test_colours_become_their_places_in_the_list(value):
    assert mask_of(value, colors=COLORS[::-1]) == (2 - CLASSES).tolist()


def test_a_colour_that_is_not_listed_is_named():
    with pytest.raises(DataError, match=r"colour \[0, 9, 255\] in row 0, column 1"):
        mask_of(encoded(COLORED), colors=COLORS[:2])
    with pytest.raises(DataError, match="option `colors`"):
        mask_of(encoded(COLORED))
