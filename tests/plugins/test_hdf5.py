import gc
import os
import threading

import h5py
import numpy as np
import pytest

from pipelines import ConfigError, DataError, Files
from tests.helpers import column, loader_of, python, succeeded, write
from tests.support.loaders import read


def write_hdf5(path, numbers, **options):
    with h5py.File(path, "w") as file:
        file.create_dataset("x", data=np.outer(numbers, [1, 2]).astype(">f4"), **options)
        file["meta/name"] = [f"नाम {n}" for n in numbers]
        file["table"] = np.array([(n,) for n in numbers], [("n", "i2")])
        file["version"] = 3


@pytest.mark.parametrize("execution", [{}, {"workers": 2}])
def test_hdf5_datasets_are_fields(execution):
    write_hdf5("1.h5", range(30))
    write_hdf5("2.h5", range(30, 50), compression="gzip", chunks=(4, 2))
    got = read("hdf5", ".", {"shuffle": True, **execution})
    assert sorted(got["table.n"]) == list(range(50))
    assert got["x"] == [[n, 2 * n] for n in got["table.n"]]
    assert got["meta/name"] == [f"नाम {n}" for n in got["table.n"]]


def test_hdf5_faults_are_named():
    write_hdf5("1.h5", range(3))
    with h5py.File("1.h5", "a") as file:
        file["mean"] = [0.5, 0.5]
    with pytest.raises(DataError, match=r"mean: 2, meta/name: 3(?s:.*)source\.columns"):
        read("hdf5", "1.h5")
    assert list(read("hdf5", "1.h5", columns=["/x"])) == ["x"]
    with pytest.raises(ConfigError, match="has the datasets mean"):
        read("hdf5", "1.h5", columns=["y"])
    with pytest.raises(DataError, match=r"2\.h5 cannot be read"):
        read("hdf5", write("2.h5", "text"))


@pytest.mark.parametrize("how", ["link", "virtual", "raw"])
def test_a_file_that_refers_to_others_is_read_with_them(how):
    os.mkdir("d")
    with h5py.File("d/part.data", "w") as file:
        file["x"] = np.arange(1, 7)
    with h5py.File("d/a.h5", "w") as file:
        if how == "link":
            file["x"] = h5py.ExternalLink("part.data", "x")
        elif how == "virtual":
            layout = h5py.VirtualLayout((6,), np.int64)
            layout[:] = h5py.VirtualSource("part.data", "x", (6,))
            file.create_virtual_dataset("x", layout)
        else:
            raw = os.path.abspath(write("d/raw.data", np.arange(1, 7).tobytes()))
            file.create_dataset("x", (6,), np.int64, external=[(raw, 0, 48)])
    assert read("hdf5", "d") == {"x": [1, 2, 3, 4, 5, 6]}


def test_a_file_that_changes_while_it_is_open_is_named():
    with h5py.File("a.h5", "w") as file:
        file["x"] = np.arange(6)
    batches = iter(loader_of({"type": "hdf5", "path": "a.h5"}, batch_size=2))
    next(batches)
    os.utime("a.h5", ns=(0, 0))
    with pytest.raises(DataError, match=r"a\.h5 has changed since it was indexed"):
        next(batches)


def test_a_program_ends_cleanly_with_files_still_open():
    with h5py.File("a.h5", "w") as file:
        file["x"] = np.arange(6)
    script = """
import pipelines
loader = pipelines.load("source=hdf5", "source.path=a.h5", "loader.mode=thread")
print(next(iter(loader))["x"].sum().item())
"""
    assert succeeded(python("-c", script)) == "15\n"


def test_threads_that_open_a_file_at_once_all_read_it(monkeypatch):
    with h5py.File("a.h5", "w") as file:
        file["x"] = file["y"] = np.arange(8)
    loader = loader_of({"type": "hdf5", "path": "a.h5"}, batch_size=4, workers=2, mode="thread")
    both, open_file = threading.Barrier(2), Files.open

    def meeting(*arguments):
        both.wait(60)
        return open_file(*arguments)

    monkeypatch.setattr(Files, "open", meeting)
    assert column(loader, "y") == list(range(8))


def test_files_are_closed_with_their_source():
    with h5py.File("a.h5", "w") as file:
        file["x"] = np.arange(8)
    gc.collect()
    before = len(os.listdir("/dev/fd"))
    for _ in range(5):
        assert read("hdf5", "a.h5")["x"] == list(range(8))
    gc.collect()
    assert len(os.listdir("/dev/fd")) <= before
