import pytest

from tests.helpers import write
from tests.support.pictures import labelled, shaded


@pytest.mark.parametrize("names", [["ant", "ant-bee", "bee"], ["1", "2", "5"]])
def test_a_table_follows_the_class_folders_of_another_split(names):
    shaded(*(f"d/train/{name}/1.png" for name in names), "d/val/a.png", "d/val/b.png")
    for table in ("truth.csv", "labels.csv"):
        write(f"d/val/{table}", f"a.png,{names[2]}\nb.png,{names[1]}\n")
        assert labelled(split="val", labels=table) == (names, [2, 1])
        assert labelled() == (names, [0, 1, 2])


@pytest.mark.parametrize(("number", "said"), [(1, "folders from 0: cat, dog"), (2, "disagree")])
def test_numbers_beside_class_folders_are_told(number, said, capsys):
    shaded("d/train/cat/1.png", "d/train/dog/1.png", "d/val/a.png")
    write("d/val.txt", f"a.png {number}\n")
    assert labelled(split="val")[1] == [number]
    assert said in capsys.readouterr().err


def test_tables_that_are_named_after_their_splits_share_classes():
    shaded("d/images/a.png", "d/images/b.png", "d/images/c.png")
    write("d/train.csv", "id,label\na,cat\nb,dog\n")
    write("d/val.csv", "id,label\nc,dog\n")
    write("d/test.csv", "id,width\nc,6\n")
    assert labelled(labels="val.csv", unpaired="leave_out") == (["cat", "dog"], [1])


@pytest.mark.parametrize(
    "table",
    [
        "file,label\ntrain/1.png,cat\ntest/1.png,dog\n",
        "file,label,split\n1.png,cat,train\n1.png,dog,test\n",
    ],
)
def test_the_row_of_another_split_is_not_for_a_picture_of_the_same_name(table):
    shaded("d/train/1.png", "d/test/1.png")
    write("d/all.csv", table)
    assert labelled(labels="all.csv") == (["cat", "dog"], [0])
    assert labelled(labels="all.csv", split="test") == (["cat", "dog"], [1])


def test_a_picture_that_was_moved_to_another_split_keeps_its_row():
    shaded("d/train/1.png", "d/val/2.png")
    write("d/all.csv", "file,label\ntrain/1.png,cat\ntrain/2.png,dog\n")
    assert labelled(labels="all.csv", split="val") == (["cat", "dog"], [1])


def test_a_class_that_only_a_named_table_has_shifts_no_number(capsys):
    shaded("d/train/bee/1.png", "d/train/cat/1.png", "d/val/a.png", "d/val/b.png")
    write("d/truth.csv", "a.png,ant\nb.png,cat\n")
    assert labelled(split="val", labels="truth.csv") == (["bee", "cat", "ant"], [2, 1])
    assert 'such as "ant"' in capsys.readouterr().err
