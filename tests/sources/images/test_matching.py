import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import write
from tests.support.pictures import images_in, labelled, shaded, shades

MASK = np.zeros((4, 6), np.uint8)


@pytest.mark.parametrize(
    ("files", "near"),
    [
        ({"masks/b.png": MASK, "masks/a1_mask.png": MASK}, "a1_mask.png"),
        ({"labels/b.txt": "cat", "labels/a01.txt": "dog"}, "a01.txt"),
        ({"labels.csv": "b.png,cat\nA1.png,dog\n"}, "A1.png"),
    ],
)
def test_a_missing_partner_shows_the_nearest_name_and_can_be_left_out(files, near):
    shaded("d/images/a1.png", "d/images/b.png")
    for name, content in files.items():
        write(f"d/{name}", content)
    with pytest.raises(DataError, match=rf"(?s)a1\.png has no .*nearest is \S*{near}.*leave_out"):
        images_in()
    loader = images_in(unpaired="leave_out")
    assert (shades(loader), loader.source.facts["images left out"]) == ([10], 1)


def test_masks_and_labels_stay_with_their_pictures_when_some_are_left_out():
    shaded("d/images/a.png", "d/images/b.png", "d/images/c.png")
    write("d/labels.csv", "a.png,0\nc.png,2\n")
    write("d/masks/b.png", MASK + 1)
    write("d/masks/c.png", MASK + 2)
    (batch,) = images_in(unpaired="leave_out")
    assert (shades([batch]), batch["mask"].unique().tolist()) == ([20], [2])
    assert labelled(unpaired="leave_out")[1] == [2]


@pytest.mark.parametrize(
    ("names", "said", "settled"),
    [
        (["masks/a.jpg"], "are JPEGs", {"masks": "masks"}),
        (["masks/a.png", "masks/b.png"], "1 mask without an image", {"unpaired": "leave_out"}),
        (["masks/a.png", "labels/a.png"], "labels are not", {"masks": "masks"}),
    ],
)
def test_doubtful_masks_are_told(names, said, settled, capsys):
    shaded("d/images/a.png")
    for name in names:
        write(f"d/{name}", MASK)
    assert "mask" in next(iter(images_in()))
    assert said in capsys.readouterr().err
    images_in(**settled)
    assert not capsys.readouterr().err
