import numpy as np
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import column, write
from tests.support.pictures import images_in, labelled, shaded, shades, table_of


def test_splits_in_file_names_are_told_and_can_be_chosen(capsys):
    shaded("d/cat/test_1.png", "d/cat/train_1.png", "d/dog/validation-1.png")
    assert shades(images_in()) == [0, 10, 20]
    assert "carry the splits test, train, val" in capsys.readouterr().err
    assert shades(images_in(by_split=False)) == [0, 10, 20]
    assert shades(images_in(by_split=True)) == [10]
    assert labelled(split="val", by_split=True) == (["cat", "dog"], [1])
    assert not capsys.readouterr().err
    shaded("d/cat/other.png")
    with pytest.raises(DataError, match=r"other\.png has no split"):
        images_in(by_split=True)


def test_a_photo_of_a_train_is_no_split(capsys):
    shaded(*(f"d/photo of a {thing}.png" for thing in ("cat", "dog", "test tube", "train")))
    assert len(shades(images_in())) == 4
    assert not capsys.readouterr().err


def test_splits_inside_images_and_masks(capsys):
    for value, split in enumerate(["train", "val"]):
        shaded(f"d/images/{split}/1.png")
        write(f"d/masks/{split}/1.png", np.full((4, 6), value, np.uint8))
    assert len(shades(images_in())) == 2
    assert "by_split=true" in capsys.readouterr().err
    for value, split in enumerate(["train", "val"]):
        assert (
            np.ravel(column(images_in(split=split, by_split=True), "mask")).tolist() == [value] * 24
        )


def test_a_table_gives_the_splits():
    table_of(["a,Train,0", "b,dev,1", "c,train,0"], "label,split,fold")
    assert labelled(by_split={"table": "labels.csv"}) == (["a", "b", "c"], [0, 2])
    assert labelled(split="val", by_split={"table": "labels.csv"})[1] == [1]
    by_fold = {"table": "labels.csv", "column": "fold"}
    with pytest.raises(ConfigError, match=r"by_split\.names"):
        images_in(by_split=by_fold)
    assert labelled(by_split=by_fold | {"names": ["test", "train"]})[1] == [1]
    with pytest.raises(ConfigError, match="by_split"):
        images_in(by_split={"table": "labels.csv", "colum": "fold"})
