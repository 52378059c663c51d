import pytest

from pipelines import ConfigError
from tests.helpers import write
from tests.support.pictures import images_in, labelled, shaded, table_of

AS_CLASS = {"label_type": "class"}


@pytest.mark.parametrize(
    ("name", "cells", "labels", "said", "settled"),
    [
        ("target", ["3.5", "10.0", "-0.5"], [1, 2, 0], "label_type=float", AS_CLASS),
        ("target", ["1", "0", "-1"], [2, 1, 0], "-1 becomes 0", AS_CLASS),
        ("age", ["1", "2", "0"], [1, 2, 0], 'called "age"', AS_CLASS),
        ("y", ["31", "64", "31"], [31, 64, 31], "most without an image", AS_CLASS),
        ("id", list("abcdefgh"), list(range(8)), "8 different labels", AS_CLASS),
        ("label", ["a kite in a field", "boats at a pier"], [0, 1], "2 different", AS_CLASS),
        ("label", ["cat", "NaN", "cat"], [1, 0, 1], "there is no label", AS_CLASS),
        ("label", ["cat", "\uff43at"], [0, 1], "letter is stored", {"label_case": "keep"}),
        ("label", ["Cat", "cat"], [0, 1], "letter case", {"label_case": "keep"}),
        ("label", ["a", "b\np1.png,a"], [[1, 0], [1, 1]], "line 4", AS_CLASS),
        (
            "label",
            ["hot", "dog", "hot dog"],
            [[0, 1], [1, 0], [1, 1]],
            "several classes",
            {"label_separator": " "},
        ),
        ("label", ["t-shirt", "coat"], [1, 0], "one class", {"label_separator": ""}),
        ("label,category", ["a,y", "b,x"], [0, 1], '"label" is taken', {"label_column": "label"}),
        ("label,split", ["a,train", "b,test"], [0, 1], "splits test, train", {"by_split": False}),
    ],
)
def test_a_guess_stays_and_is_told_until_it_is_settled(name, cells, labels, said, settled, capsys):
    table_of(cells, name)
    assert labelled()[1] == labels
    assert said in capsys.readouterr().err
    assert labelled(**settled)[1] == labels
    assert not capsys.readouterr().err


@pytest.mark.parametrize(
    "cells", [["0", "1", "2"], ["1", "2", "3"], ["cat", "dog"] * 5, ["a|b", "a"]]
)
def test_ordinary_labels_raise_no_doubt(cells, capsys):
    table_of(cells)
    assert len(labelled()[1]) == len(cells)
    assert not capsys.readouterr().err


def test_letter_case_can_be_folded_across_splits():
    shaded("d/train/Dog/1.png", "d/train/cat/1.png", "d/val/dog/1.png")
    assert labelled(label_case="lower") == (["cat", "dog"], [1, 0])
    assert labelled(split="val", label_case="lower") == (["cat", "dog"], [1])


@pytest.mark.parametrize(("name", "count"), [("caption", 2), ("label", 50)])
def test_captions_are_no_classes(name, count):
    table_of([f"a red kite over field {number}" for number in range(count)], name)
    with pytest.raises(ConfigError, match="label_type to text"):
        images_in()
    assert labelled(**AS_CLASS)[1] == list(range(count))


def test_long_names_of_classes_are_no_captions(capsys):
    table_of(["coarse sand", "wet clay"], "texture")
    assert labelled()[1] == [0, 1]
    table_of([f"Great Crested Flycatcher race {number // 2}" for number in range(60)])
    assert len(labelled()[0]) == 30
    assert not capsys.readouterr().err


@pytest.mark.parametrize("line", ["0 0.51 0.42 0.2 0.31", "Car 0.00 0 -1.58 587.01 173.33"])
def test_boxes_are_no_classes(line):
    shaded("d/train/images/a.png", "d/train/images/background.png")
    write("d/train/labels/a.txt", f"{line}\n{line}\n")
    with pytest.raises(ConfigError, match=r"(?s)a\.txt holds boxes.*type: yolo"):
        images_in()
