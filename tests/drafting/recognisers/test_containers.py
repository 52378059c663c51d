import os

import h5py
import numpy as np
import pytest

from tests.support.drafts import Drafted


def save(name, arrays):
    os.makedirs("d", exist_ok=True)
    if name.endswith(".npz"):
        np.savez_compressed(f"d/{name}", **arrays)
    else:
        with h5py.File(f"d/{name}", "w") as file:
            file.update(arrays)


SUFFIXES = pytest.mark.parametrize("suffix", [".npz", ".h5"])


@SUFFIXES
def test_arrays_of_several_splits_in_one_file(suffix):
    sizes = {"train": 5, "test": 2}
    save("a" + suffix, {f"{k}_{split}": np.arange(n) for split, n in sizes.items() for k in "xy"})
    assert Drafted().outline() == ("x y", sizes)


@SUFFIXES
def test_an_array_with_other_rows_is_left_out_and_told(suffix):
    for split, rows in (("train", 5), ("val", 2)):
        save(split + suffix, {"x": np.zeros((rows, 3)), "y": np.arange(rows), "mean": np.zeros(3)})
    drafted = Drafted()
    assert drafted.outline() == ("x y", {"train": 5, "val": 2})
    assert "Not read: mean" in drafted.unsure


@SUFFIXES
def test_files_that_are_samples(suffix):
    for n in range(8):
        save(f"case{n}{suffix}", {"volume": np.zeros((4, 4, 4)), "grade": np.array(n)})
    assert Drafted().column("grade") == list(range(8))
