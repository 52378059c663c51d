import pytest

from pipelines import ConfigError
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
