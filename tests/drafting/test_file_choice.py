import gzip

import pytest

from tests.helpers import write
from tests.support.drafts import Drafted


def tables(*names, header="text"):
    for name in names:
        write(f"d/{name}", f"id,{header}\n1,{name}\n")


@pytest.mark.parametrize(
    ("train", "val"),
    [
        (["train.csv"], ["dev.csv"]),
        (["train/part-0.csv", "train/part-1.csv"], ["validation/part-0.csv"]),
        (["data/train-000-3f9a0c1b2d4e5f60.csv"], ["data/val-000-aa9a0c1b2d4e5f61.csv"]),
        (["train_data.csv"], ["val.csv"]),
    ],
)
def test_each_split_has_its_own_files(train, val):
    tables(*train, *val)
    drafted = Drafted()
    assert (drafted.column("text"), drafted.column("text", "val")) == (train, val)
    assert "one data set" not in drafted.unsure


@pytest.mark.parametrize("other", ["train_labels.csv", "other/train.csv", "train2.csv.gz"])
def test_a_table_with_other_columns_is_left_out_and_told(other):
    tables("train.csv", "test.csv", header="text" + " " * 40)
    write(f"d/{other}", gzip.compress(b"a,b\n") if other.endswith("gz") else "a,b\n1,2\n")
    drafted = Drafted()
    assert drafted.column("text") == ["train.csv"]
    assert drafted.column("text", "test") == ["test.csv"]
    assert f"Not read: {other}" in drafted.unsure


def test_a_compressed_copy_does_not_repeat_the_samples():
    tables("a.csv")
    write("d/a.csv.gz", gzip.compress(b"id,text\n1,a.csv\n"))
    drafted = Drafted()
    assert drafted.column("text") == ["a.csv"]
    assert "Not read: a.csv.gz" in drafted.unsure


@pytest.mark.parametrize("names", [("en/train.csv", "fr/train.csv"), ("a_v1.csv", "a_v2.csv")])
def test_sets_with_the_same_columns_are_joined_and_told(names):
    tables(*names)
    drafted = Drafted()
    assert drafted.column("text") == list(names)
    assert "2 files are read as one data set" in drafted.unsure


def test_a_train_among_buses_is_no_split():
    tables("bus_stops.csv", "train_stops.csv")
    drafted = Drafted()
    assert len(drafted.rows()) == 2
    assert "No splits were found" in drafted.unsure


def test_data_without_training_files_runs_as_it_is():
    tables("test.csv")
    drafted = Drafted()
    assert drafted.column("text") == ["test.csv"]
    assert "split=train finds nothing" in drafted.unsure


def test_one_splits_file_points_to_its_folder():
    tables("train.csv", "test.csv")
    assert "run pipelines init on the folder above" in Drafted("d/train.csv").unsure
