import os
from pathlib import Path

import numpy as np
import pytest

from pipelines import ConfigError, DataError
from pipelines.sources.npy import archives
from tests.helpers import column, loader_of, write
from tests.support.loaders import arrays


def test_the_members_of_npz_files_are_fields_and_only_compressed_ones_are_copied(cache):
    x, y = np.arange(60, dtype=">f4").reshape(10, 2, 3), np.arange(10)
    np.savez("0.npz", x=x[:4], y=y[:4])
    np.savez_compressed("1.npz", y=y[4:], x=np.asfortranarray(x[4:]))
    (batch,) = arrays()
    assert batch["x"].tolist() == x[batch["_index"]].tolist()
    assert batch["y"].tolist() == batch["_index"].tolist()
    assert len(list(cache.glob("copies/*.receipt"))) == 1
    (batch,) = loader_of({"type": "npy", "fields": {"a": "*.npz"}})
    assert list(batch) == ["a.x", "a.y"]


def test_members_that_do_not_line_up_are_named_or_left_out():
    np.savez("0.npz", x=np.arange(3), names=np.arange(2))
    with pytest.raises(DataError, match=r"(?s)0\.npz \(x\) has 3 rows.*source\.members"):
        arrays()
    np.savez("1.npz", x=np.arange(3))
    with pytest.raises(DataError, match=r"1\.npz holds x, but"):
        arrays()
    assert arrays(members=["x"]).num_samples == 6
    with pytest.raises(ConfigError, match='Did you mean "names"'):
        arrays(members=["name"])


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_a_cut_off_npz_file_is_named(save):
    save("a.npz", x=np.arange(1000))
    os.truncate("a.npz", 700)
    with pytest.raises(DataError, match=r"a\.npz cannot be read as an npz"):
        arrays()


def test_public_archives_structures_and_objects(public):
    expected = np.load(public / "npy/test.npz")
    (batch,) = arrays(public / "npy/test.npz", unit="file")
    for name in set(batch) - {"_index"}:
        np.testing.assert_array_equal(batch[name][0], expected[name])
    assert len(batch) == len(expected) + 1
    path = public / "npy/stable-loc-scale-sample-data.npy"
    batches = list(loader_of({"type": "npy", "path": path}))
    for name in np.load(path).dtype.names:
        assert column(batches, name) == np.load(path)[name].tolist()
    with pytest.raises(DataError, match="allow_pickle"):
        arrays(public / "npy/py3-objarr.npy")


def test_a_flipped_bit_is_named_unless_checking_would_take_long(monkeypatch):
    np.savez("a.npz", x=np.arange(100_000))
    data = bytearray(Path("a.npz").read_bytes())
    data[400_000] ^= 1
    with pytest.raises(DataError, match=r"a\.npz cannot be read as an npz file: Bad CRC"):
        arrays(write("a.npz", bytes(data)))
    monkeypatch.setattr(archives, "MOST_CHECKED_BYTES", len(data) - 1)
    assert arrays("a.npz").source.read(np.array([99_999]))["x"].tolist() == [99_999]


def test_archives_saved_into_one_file_are_refused():
    with open("a.npz", "wb") as file:
        np.savez(file, x=np.arange(3))
        np.savez(file, x=np.arange(4))
    with pytest.raises(DataError, match=r"a\.npz has data before its first array"):
        arrays()
