import re

import numpy as np
import pytest
import yaml

from pipelines import DataError
from pipelines.assembly.pipeline import assemble
from tests.helpers import column, loader_of, noise, write


def doubts(**options):
    return assemble({"source": {"type": "npy", **options}, "loader": {"progress": False}}).doubts


def advised(option, message):
    return yaml.safe_load(re.search(rf"source\.{option}: (\{{.*?[\"a-z]\}})[ .]", message)[1])


@pytest.mark.parametrize("path", ["set", "set/x_train.npy"])
def test_labels_among_or_beside_the_files_are_named(path):
    write("set/x_train.npy", np.ones(3))
    write("set/y_train.npy", np.arange(3.0))
    (doubt,) = doubts(path=path)
    fields = advised("fields", doubt)
    assert column(loader_of({"type": "npy", "fields": fields}), "label") == [0, 1, 2]
    assert doubts(fields=fields) == doubts(fields={"data": path}) == []


def test_ordinary_files_raise_no_doubt():
    for name in ("labels/0.npy", "labels/1.npy", "tiles/x1_y1.npy", "tiles/all.npy", "a.npy"):
        write(name, np.ones((2, 32, 3)))
    write("labels.npy", np.ones(2))
    assert [doubts(path=path) for path in ("labels", "tiles", "a.npy", "labels.npy")] == [[]] * 4


def test_files_of_several_splits_are_doubted():
    write("set/train.npy", np.zeros(2))
    write("set/test.npy", np.ones(1))
    assert "by_split" in doubts(path="set")[0]
    assert doubts(path="set", by_split=False) == []
    source = {"type": "npy", "path": "set", "by_split": True}
    assert column(loader_of(source, split="test"), "data") == [1]


def test_pictures_whose_lines_would_be_samples_are_doubted():
    for number in range(2):
        write(f"set/{number}.npy", noise(20, 20))
    assert "source.unit=file" in doubts(path="set")[0]
    assert doubts(path="set", unit="row") == doubts(path="set", unit="file") == []


def test_arrays_of_several_splits_are_chosen_and_renamed_as_advised():
    np.savez("a.npz", x_train=[1, 2], y_train=[3, 4], x_test=[5, 6], y_test=[7, 8])
    (doubt,) = doubts(path="a.npz")
    np.savez("b.npz", x_train=[1, 2], y_train=[3, 4], x_test=[5], y_test=[7])
    with pytest.raises(DataError) as error:
        doubts(path="b.npz")
    members = advised("members", doubt)
    assert members == advised("members", str(error.value)) == {"x_${split}": "x", "y_${split}": "y"}
    assert doubts(path="a.npz", members=members) == []
    (batch,) = loader_of({"type": "npy", "path": "b.npz", "members": members}, split="test")
    assert {name: each.tolist() for name, each in batch.items()} == {"x": [5], "y": [7]}
