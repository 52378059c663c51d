import numpy as np
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import noise, write
from tests.support.drafts import Drafted


@pytest.mark.parametrize(
    ("inputs", "labels", "fields"),
    [
        ("X_{}.npy", "y_{}.npy", "x y"),
        ("{}_images.npy", "{}_labels.npy", "images labels"),
        ("{}/features.npy", "{}/labels.npy", "features labels"),
        ("{}/emb_0.npy", "{}/ids_0.npy", "emb ids"),
        ("{}/case12.npy", "{}/case12_y.npy", "data y"),
        ("{}.npy", "{}_labels.npy", "data labels"),
    ],
)
def test_labels_are_a_field_and_no_more_rows(inputs, labels, fields):
    for split, rows in (("train", 5), ("test", 2)):
        write("d/" + inputs.format(split), np.zeros((rows, 4), np.float32))
        write("d/" + labels.format(split), np.arange(rows))
    assert Drafted().outline() == (fields, {"train": 5, "test": 2})


def test_an_array_with_other_rows_is_told():
    write("d/data.npy", np.zeros((50, 4)))
    write("d/labels.npy", np.arange(50))
    write("d/mean.npy", np.zeros(4))
    drafted = Drafted()
    assert drafted.outline() == ("data labels", {"train": 50})
    assert "Not read: mean.npy" in drafted.unsure


def test_labels_of_another_length_are_never_more_rows():
    write("d/data.npy", np.arange(50))
    write("d/labels.npy", np.arange(40))
    drafted = Drafted()
    assert drafted.outline() == ("data", {"train": 50})
    assert "Not read: labels.npy" in drafted.unsure


def test_shards_are_rows_of_one_field():
    for n in range(3):
        write(f"d/part-{n}.npy", np.full((2, 3), n))
    assert Drafted().column("data") == [[n] * 3 for n in (0, 0, 1, 1, 2, 2)]


def test_files_that_are_images_are_samples():
    for name in "abc":
        write(f"d/{name}.npy", noise(16, 16))
    drafted = Drafted()
    assert drafted.batches()[0]["data"].shape == (3, 16, 16, 3)
    assert "write unit: row" in drafted.unsure


def test_files_of_different_shapes_are_padded():
    write("d/0.npy", np.ones((2, 3)))
    write("d/1.npy", np.ones((2, 5)))
    assert Drafted().batches()[0]["data"].shape == (2, 2, 5)


def test_pickles_are_not_allowed_for_the_user():
    drafted = Drafted(write("a.npy", np.array([{}, {}])))
    assert "only for files that you trust" in drafted.unsure
    with pytest.raises(DataError, match="allow_pickle"):
        drafted.batches()


def test_a_split_without_labels_does_not_get_those_for_training():
    for name in ("x_train", "y_train", "x_test"):
        write(f"d/{name}.npy", np.arange(5))
    drafted = Drafted()
    assert "Not read: x_test.npy" in drafted.unsure
    with pytest.raises(ConfigError, match=r"y_test\.npy matches no file"):
        drafted.loader("test")
