import re

import h5py
import numpy as np
import pytest

from pipelines import ConfigError, DataError, Files
from pipelines.assembly.pipeline import assemble
from tests.helpers import column, loader_of
from tests.support.decoding import decoded


def saved(path, datasets, **options):
    with h5py.File(path, "w") as file:
        file.update(datasets)
    return {"type": "hdf5", "path": path, **options}


def doubts(source):
    return assemble({"source": source, "loader": {"progress": False}}).doubts


def test_datasets_of_several_splits_are_chosen_and_renamed_as_advised():
    advice = 'source.columns: {"${split}/x": x}'
    source = saved("a.h5", {"train/x": [1, 2], "test/x": [3, 4]})
    assert advice in doubts(source)[0]
    with pytest.raises(DataError, match=re.escape(advice)):
        doubts(saved("b.h5", {"train/x": [1, 2], "test/x": [3]}))
    source["columns"] = {"${split}/x": "x"}
    assert doubts(source) == []
    assert column(loader_of(source, split="test"), "x") == [3, 4]
    with pytest.raises(ConfigError, match='two columns the name "x"'):
        doubts(source | {"columns": {"train/x": "x", "test/x": "x"}})


def test_numbered_arrays_are_doubted_but_numbered_columns_are_not():
    pictures = {f"image_{number}": np.ones((4, 4)) for number in range(8)}
    assert "8 numbered datasets" in doubts(saved("a.h5", pictures))[0]
    assert doubts(saved("b.h5", pictures, columns=list(pictures))) == []
    assert doubts(saved("c.h5", {name: each[0] for name, each in pictures.items()})) == []


def test_a_filter_reads_only_its_datasets(monkeypatch):
    datasets = {"x": np.ones((3, 9)), "y": [0, 1, 1], "z": ["a", "b", "c"]}
    source = saved("a.h5", datasets, columns={"x": "a", "y": "b", "z": "c"})
    read, by_hdf5, raw = [], h5py.Dataset.__getitem__, Files.gather_rows
    monkeypatch.setattr(h5py.Dataset, "__getitem__", lambda *a: read.append(a) or by_hdf5(*a))
    monkeypatch.setattr(Files, "gather_rows", lambda *a: read.append(a[-1]) or raw(*a))
    assert len(decoded(source, None, subset={"where": "b == 1"}, batch_size=1)) == 2
    assert read == [8]  # the bytes of a row of "y"
