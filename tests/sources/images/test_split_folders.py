import pytest

from pipelines import ConfigError
from tests.helpers import write
from tests.support.pictures import images_in, labelled, shaded, shades


@pytest.mark.parametrize("name", ["data/{}", "images/{}", "seg_{}", "{}2017", "data/{} set"])
def test_split_folders_are_found_under_a_wrapper_and_in_longer_names(name, capsys):
    train, test = (f"d/{name.format(split)}" for split in ("train", "test"))
    shaded(f"{train}/cat/1.png", f"{train}/dog/1.png", f"{test}/dog/1.png")
    assert labelled() == (["cat", "dog"], [0, 1])
    assert labelled(split="test") == labelled(test) == (["cat", "dog"], [1])
    assert not capsys.readouterr().err
    with pytest.raises(ConfigError, match="no folder for the split"):
        images_in(split="val")


@pytest.mark.parametrize(
    ("folders", "options", "said", "settled"),
    [
        ("dev val", {"split": "valid"}, "read from dev", {"split": "dev"}),
        ("train test ant bee cat", {}, "ant, bee, cat are not read", {"by_split": True}),
        ("train", {"path": "d/train", "split": "val"}, "for training", {"by_split": False}),
    ],
)
def test_a_doubtful_choice_of_folder_is_told(folders, options, said, settled, capsys):
    shaded(*(f"d/{name}/1.png" for name in folders.split()))
    assert shades(images_in(**options)) == [0]
    assert said in capsys.readouterr().err
    assert shades(images_in(**options | settled)) == [0]
    assert not capsys.readouterr().err


def test_flat_folders_that_are_named_after_splits_stay_classes_until_told(capsys):
    names = ["model_test", "model_train"]
    shaded(*(f"d/{name}/1.png" for name in names))
    assert labelled(classes=names) == (names, [0, 1])
    assert not capsys.readouterr().err
    for options in ({}, {"labels": "none"}):
        assert shades(images_in(**options)) == [0, 10]
        assert "source.by_split=true" in capsys.readouterr().err
    assert shades(images_in(by_split=True)) == [10]


@pytest.mark.parametrize("path", ["d", "d/ILSVRC", "d/ILSVRC/Data", "d/ILSVRC/Data/CLS-LOC"])
def test_kaggles_imagenet_is_found_from_any_folder_above_its_splits(path):
    top = "d/ILSVRC/Data/CLS-LOC"
    shaded(f"{top}/train/n01/1.png", f"{top}/train/n02/1.png", f"{top}/val/a.png")
    write("d/ILSVRC/Annotations/a.xml", "")
    write("d/LOC_val_solution.csv", "ImageId,PredictionString\na,n02 1 2 3 4\n")
    assert labelled(path, "val") == (["n01", "n02"], [1])
