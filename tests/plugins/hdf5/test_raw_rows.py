import sys

import h5py
import numpy as np
import pytest

from pipelines.testing import check_source
from tests.helpers import assert_same_batches, column, loader_of

VALUES = np.random.default_rng(0).integers(-100, 100, (23, 5, 7))


@pytest.fixture
def read_by_hdf5(monkeypatch):
    names, usual = set(), h5py.Dataset.__getitem__
    monkeypatch.setattr(
        h5py.Dataset, "__getitem__", lambda data, *at: names.add(data.name) or usual(data, *at)
    )
    return names


def save(path, values=VALUES, file_options=None, **options):
    with h5py.File(path, "w", **(file_options or {})) as file:
        file.create_dataset("x", data=values, **options)


def shuffled(**source):
    section = {"type": "hdf5", "path": ".", **source}
    return loader_of(section, shuffle=True, with_index=True, batch_size=4)


def assert_gives(expected, **source):
    batches = list(shuffled(**source))
    order = column(batches, "_index")
    assert sorted(order) == list(range(len(expected)))
    assert column(batches, "x") == expected[order].tolist()
    assert batches[0]["x"].numpy().dtype == expected.dtype.newbyteorder("=")


@pytest.mark.parametrize("chunks", [None, (1, 5, 7), (4, 5, 7), (23, 2, 3), (5, 5, 1), True])
@pytest.mark.parametrize("dtype", ["i1", "<u2", ">i4", "<f2", ">f8", "c8", "?"])
def test_bare_numbers_are_read_without_hdf5(chunks, dtype, read_by_hdf5):
    save("a.h5", VALUES.astype(dtype), chunks=chunks)
    assert_gives(VALUES.astype(dtype))
    assert not read_by_hdf5


@pytest.mark.parametrize("libver", ["earliest", "latest"])
@pytest.mark.parametrize(
    "most", [(None, 5, 7), (None, None, None), (9, None, 7), (30, 5, 7), (9, 8, 20)]
)
def test_chunks_are_found_in_whatever_order_they_were_written(libver, most, read_by_hdf5):
    with h5py.File("a.h5", "w", libver=libver) as file:
        x = file.create_dataset("x", (9, 5, 7), "i8", chunks=(2, 2, 3), maxshape=most)
        for row in reversed(range(9)):
            x[row] = VALUES[row]
        x.resize(7, axis=0)
    assert_gives(VALUES[:7])
    assert bool(read_by_hdf5) == (most[1:] != (5, 7))


def test_files_may_differ_in_their_rows_and_chunks_or_have_none(read_by_hdf5):
    save("1.h5", VALUES[:10])
    save("2.h5", np.zeros((0, 5, 7), "f4"))
    save("3.h5", VALUES[10:], chunks=(3, 5, 7))
    assert_gives(VALUES)
    assert not read_by_hdf5
    check_source(shuffled().source)
    assert shuffled().stats()["mode"] == "inline"


@pytest.mark.parametrize("chunks", [None, (4, 5, 7)])
def test_a_user_block_shifts_no_row(chunks):
    save("a.h5", file_options={"userblock_size": 512}, chunks=chunks)
    assert_gives(VALUES)


@pytest.mark.parametrize(
    "options",
    [{"compression": "gzip"}, {"shuffle": True}, {"fletcher32": True}, {"scaleoffset": 0}],
    ids=str,
)
def test_what_is_filtered_in_any_file_goes_through_hdf5(options, read_by_hdf5):
    save("1.h5", VALUES[:10])
    save("2.h5", VALUES[10:], **options)
    assert_gives(VALUES)
    assert read_by_hdf5 == {"/x"}


def test_files_of_other_byte_orders_or_chunk_shapes_go_together():
    save("1.h5", VALUES[:10].astype(">i8"))
    save("2.h5", VALUES[10:].astype("<i8"), chunks=(2, 2, 2))
    assert_gives(VALUES)


@pytest.mark.parametrize("chunks", [None, (2,)])
@pytest.mark.parametrize("written", [0, 3])
def test_rows_that_were_never_written_have_the_fill_value(chunks, written):
    with h5py.File("a.h5", "w", userblock_size=512 if not chunks else 0) as file:
        x = file.create_dataset("x", (9,), "i8", chunks=chunks, fillvalue=7)
        x[:written] = 1
    assert_gives(np.array([1] * written + [7] * (9 - written)))


def test_a_file_with_unwritten_chunks_among_whole_ones_is_no_empty_file():
    save("1.h5", np.arange(4), chunks=(2,))
    with h5py.File("2.h5", "w") as file:
        file.create_dataset("x", (4,), "i8", chunks=(2,), fillvalue=7)[:2] = 5
    assert_gives(np.array([0, 1, 2, 3, 5, 5, 7, 7]))


def test_too_many_chunks_are_left_to_hdf5(read_by_hdf5, monkeypatch):
    save("a.h5", chunks=(1, 5, 7))
    raw_rows = sys.modules[type(shuffled().source.function.chosen.raw["x"]).__module__]
    monkeypatch.setattr(raw_rows, "MOST_CHUNKS", 22)
    assert_gives(VALUES)
    assert read_by_hdf5 == {"/x"}


def test_numbers_of_an_odd_width_are_converted_by_hdf5():
    kind = h5py.h5t.STD_I16LE.copy()
    kind.set_precision(12)
    kind.set_offset(3)
    with h5py.File("a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", kind, h5py.h5s.create_simple((23,)))
        file["x"][:] = VALUES[:, 0, 0]
    assert_gives(VALUES[:, 0, 0].astype("i2"))


def test_a_dataset_within_its_header_is_read():
    creation = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    creation.set_layout(h5py.h5d.COMPACT)
    save("a.h5", dcpl=creation)
    assert_gives(VALUES)


def test_raw_and_other_datasets_keep_their_order_and_names(read_by_hdf5):
    with h5py.File("a.h5", "w") as file:
        file.update({"a": [f"n{n}" for n in range(9)], "b": np.arange(9), "c": [b"c"] * 9})
    batches = list(shuffled(columns={"c": "c", "b": "number", "a": "name"}))
    assert list(batches[0]) == ["c", "number", "name", "_index"]
    assert column(batches, "name") == [f"n{n}" for n in column(batches, "number")]
    assert "/b" not in read_by_hdf5


def test_windows_are_those_of_a_compressed_file():
    save("a.h5", chunks=(4, 5, 2))
    raw = list(shuffled(window=3, stride=2))
    save("a.h5", compression="gzip")
    assert_same_batches(raw, list(shuffled(window=3, stride=2)))
