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


@pytest.mark.parametrize(("number", "said"), [(1, "from 0: cat, dog"), (2, "disagree")])
def test_numbers_beside_class_folders_are_told(number, said, capsys):
    shaded("d/train/cat/1.png", "d/train/dog/1.png", "d/val/a.png")
    write("d/val.txt", f"a.png {number}\n")
    assert labelled(split="val", labels="val.txt")[1] == [number]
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


@pytest.mark.parametrize("label", ["Unknown", "-1", "cat|dog", "ant"])
def test_the_table_of_another_split_changes_nothing_for_training(label):
    shaded("d/train/a.png", "d/train/b.png", "d/test/c.png")
    write("d/train.csv", "file,label\na.png,cat\nb.png,dog\n")
    write("d/test.csv", f"file,label\nc.png,{label}\n")
    assert labelled(labels="train.csv") == (["cat", "dog"], [0, 1])


def test_a_folder_with_a_longer_name_changes_nothing_for_training():
    shaded("d/train_images/cat/a.png", "d/train_images/dog/b.png", "d/test_images/all/c.png")
    assert labelled("d/train_images") == (["cat", "dog"], [0, 1])
    assert labelled("d/test_images") == (["all"], [0])


def test_plain_splits_keep_the_union_that_models_were_trained_on():
    shaded("d/train/a.png", "d/train/b.png", "d/val/ant/c.png", "d/val/dog/d.png")
    write("d/train/labels.csv", "file,label\na.png,cat\nb.png,dog\n")
    assert labelled() == (["ant", "cat", "dog"], [1, 2])
    assert labelled(split="val") == (["ant", "cat", "dog"], [0, 2])


@pytest.mark.parametrize(
    "place", ["labels/{}", "notes/{}/labels.csv", "d/{0}/{0}.csv", "{}Labels.csv"]
)
@pytest.mark.parametrize(("cat", "dog"), [("cat", "dog"), ("1", "3")])
def test_labels_are_numbered_as_for_training_wherever_they_lie(place, cat, dog, capsys):
    for split, labels in {"train": {"a": cat, "b": dog}, "val": {"c": cat}}.items():
        path = place.format(split)
        for name, label in labels.items():
            shaded(f"d/{split}/{name}.png")
            if not path.endswith(".csv"):
                write(f"{path}/{name}.txt", label)
        if path.endswith(".csv"):
            write(path, "".join(f"{name},{label}\n" for name, label in labels.items()))
    classes, (number, _) = labelled(labels=place.format("train"))
    assert labelled(split="val", labels=place.format("val")) == (classes, [number])
    assert not capsys.readouterr().err


def test_labels_for_training_that_cannot_be_read_are_told(capsys):
    shaded("d/train/a.png", "d/val/b.png")
    write("d/train.csv", "x,y\n1,2\n")
    write("d/val.csv", "file,label\nb.png,cat\n")
    assert labelled(split="val", labels="val.csv") == (["cat"], [0])
    assert "may have other numbers than for training" in capsys.readouterr().err


@pytest.mark.parametrize("table", ["d/train.csv", "d/train/train.csv"])
def test_class_folders_follow_a_table_for_training(table):
    shaded("d/train/a.png", "d/train/b.png", "d/val/dog/c.png")
    write(table, "file,label\na.png,cat\nb.png,dog\n")
    assert labelled(split="val") == (["cat", "dog"], [1])


def test_a_folder_is_divided_into_classes_as_the_table_for_training_is():
    shaded("d/train/a.png", "d/train/b.png", "d/val/cat|dog/c.png")
    write("d/train/labels.csv", "file,label\na.png,cat|dog\nb.png,dog\n")
    assert labelled(split="val") == (["cat", "dog"], [[1, 1]])


def test_a_number_that_training_leaves_unused_keeps_its_value():
    shaded("d/x_train/a.png", "d/x_val/3/c.png")
    write("d/x_train/labels.csv", "file,label\na.png,7\n")
    assert labelled("d/x_val")[1] == [3]
