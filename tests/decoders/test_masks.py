import numpy as np
import pytest
import torch
from PIL import ExifTags, Image

from pipelines import DataError
from tests.helpers import Arrays, write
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


@pytest.mark.parametrize("kind", ["JPEG", "PNG"])
@pytest.mark.parametrize("paired", [True, False])
def test_a_picture_that_is_turned_away_from_its_mask_is_told(kind, paired, capsys):
    pixels, exif = np.repeat(np.uint8([0, 200]), 8)[None].repeat(16, 0), Image.Exif()
    exif[ExifTags.Base.Orientation] = 3
    write(f"d/images/a.{kind.lower()}", encoded(pixels, kind, exif=exif))
    write("d/masks/a.png", encoded(pixels // 200))

    def agrees(**options):
        source, decode = {"type": "images", "path": "d", **options}, None
        if paired:
            source = {"type": "files", "fields": {"image": "d/images", "mask": "d/masks"}}
            decode = {"image": options, "mask": {}}
        (batch,) = decoded(source, decode)
        return (batch["image"][..., 0] > 100).equal(batch["mask"] == 1)

    assert not agrees()
    assert "exif: ignore" in capsys.readouterr().err
    assert (agrees(exif="apply"), agrees(exif="ignore")) == (False, True)
    assert not capsys.readouterr().err
