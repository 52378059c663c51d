import gc
import os
import pickle
import threading

import h5py
import numpy as np
import pytest

from pipelines import ConfigError, DataError, Files
from pipelines.system import address_space
from pipelines.testing import check_source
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


def save(path, **items):
    """Replaces the file, as a writer would that others are reading from."""
    with h5py.File(f"{path}.new", "w") as file:
        for name, item in items.items():
            if isinstance(item, h5py.VirtualLayout):
                file.create_virtual_dataset(name, item)
            else:
                file[name] = item
    os.replace(f"{path}.new", path)


def virtual(*parts, name="x", rows=slice(None)):
    """Two rows of each part."""
    layout = h5py.VirtualLayout((2 * len(parts),), np.int64)
    for at, part in enumerate(parts):
        source = h5py.VirtualSource(part, name, (2 + (rows.start or 0),))
        layout[2 * at : 2 * at + 2] = source[rows] if rows.start else source
    return layout


def hdf5_loader(path="a.h5", transforms=None, **options):
    return loader_of({"type": "hdf5", "path": path}, transforms, **options)


@pytest.fixture(params=["plain", "link", "virtual"])
def kind_of_file(request):
    """a.h5 has "x", with the values 1 and 2. Gives the file that holds those."""
    holder = "a.h5" if request.param == "plain" else "part.data"
    save(holder, x=[1, 2])
    if request.param != "plain":
        save(
            "a.h5", x=h5py.ExternalLink(holder, "x") if request.param == "link" else virtual(holder)
        )
    return holder


def test_changed_values_are_seen_wherever_they_lie(kind_of_file):
    loader = hdf5_loader(batch_size=1)
    check_source(loader.source)
    batches = iter(loader)
    next(batches)
    assert column(hdf5_loader(transforms={"cache": {}}), "x") == [1, 2]
    save(kind_of_file, x=[3, 4])
    with pytest.raises(DataError, match=f"{kind_of_file} has changed since it was indexed"):
        next(batches)
    assert column(hdf5_loader(transforms={"cache": {}}), "x") == [3, 4]


def test_the_user_can_have_the_files_open_too(kind_of_file):
    for path in {"a.h5", kind_of_file}:
        with h5py.File(path) as first:
            with hdf5_loader() as loader:
                assert column(loader, "x") == [1, 2]
            assert first["x"][:].tolist() == [1, 2]
        with hdf5_loader() as loader:
            assert column(loader, "x") == [1, 2]
            with h5py.File(path) as second:
                assert second["x"][:].tolist() == [1, 2]
            assert column(loader, "x") == [1, 2]
    with h5py.File("a.h5", locking=False), hdf5_loader() as loader:
        assert column(loader, "x") == [1, 2]


def test_a_loader_that_is_closed_or_deleted_holds_no_file(kind_of_file):
    def open_files():
        gc.collect()
        by_hdf5 = h5py.h5f.get_obj_count(types=h5py.h5f.OBJ_ALL & ~h5py.h5f.OBJ_DATATYPE)
        return by_hdf5 - address_space.BUDGET.mappings

    before, loader = open_files(), hdf5_loader()
    for _ in range(2):
        assert column(loader, "x") == [1, 2]
        assert open_files() > before
        loader.close()
        assert open_files() <= before
    copy = pickle.loads(pickle.dumps(loader.source))
    del loader
    assert open_files() <= before
    assert copy.read(np.arange(2))["x"].tolist() == [1, 2]
    del copy
    assert open_files() <= before
    h5py.File(kind_of_file, "r+").close()


def test_workers_read_files_that_their_parent_has_open(kind_of_file):
    with hdf5_loader(workers=2, batch_size=1) as loader:
        loader.source.read(np.arange(1))
        assert column(loader, "x") == [1, 2]


def test_a_link_follows_its_target_to_a_new_length_and_a_new_file():
    save("a.h5", x=h5py.ExternalLink("middle.data", "x"))
    save("middle.data", x=h5py.ExternalLink("1.data", "x"))
    for rows in (2, 3):
        save("1.data", x=np.arange(rows))
        assert read("hdf5", "a.h5") == {"x": list(range(rows))}
    loader = hdf5_loader()
    save("2.data", x=[7, 8, 9])
    save("middle.data", x=h5py.ExternalLink("2.data", "x"))
    with pytest.raises(DataError, match="leads to other files"):
        list(loader)


def test_linked_groups_are_read_and_circles_are_not():
    save("part.data", **{"g/x": [1], "g/back": h5py.ExternalLink("a.h5", "/")})
    links = {"far": h5py.ExternalLink("part.data", "g"), "alias": h5py.SoftLink("/far")}
    save("a.h5", **links, **{"own/y": [2], "own/up": h5py.SoftLink("/own")})
    assert read("hdf5", "a.h5") == {"alias/x": [1], "far/x": [1], "own/y": [2]}
    save("a.h5", **{"own/y": [2], "alias": h5py.SoftLink("/own")})
    assert read("hdf5", "a.h5", columns=["alias/y"]) == {"alias/y": [2]}


@pytest.mark.parametrize(
    "link", [h5py.ExternalLink("gone.data", "x"), h5py.SoftLink("/gone"), h5py.SoftLink("/x")]
)
def test_a_dangling_link_is_named_unless_it_is_left_out(link):
    save("a.h5", x=link, y=[1])
    for columns in (None, ["x"], ["x/inner"]):
        with pytest.raises(DataError, match=r'a\.h5: "x" is a link to'):
            read("hdf5", "a.h5", columns=columns)
    assert read("hdf5", "a.h5", columns=["y"]) == {"y": [1]}


@pytest.mark.parametrize("rows", [slice(None), slice(1, 3)])
@pytest.mark.parametrize("nested", [False, True])
def test_a_virtual_dataset_never_gives_fill_values_for_a_part(rows, nested):
    os.mkdir("d")
    skipped = [0] * (rows.start or 0)
    save("d/1.data", x=[*skipped, 1, 2])
    save("d/2.data", x=[*skipped, 3, 4])
    layout = virtual("1.data", "/moved/away/2.data", rows=rows)
    if nested:
        save("d/inner.data", x=layout)
        layout = h5py.VirtualLayout((4,), np.int64)
        layout[:] = h5py.VirtualSource("inner.data", "x", (4,))
    save("d/a.h5", x=layout, y=np.arange(4))
    os.symlink("d/a.h5", "a.h5")
    assert read("hdf5", "d")["x"] == read("hdf5", "a.h5")["x"] == [1, 2, 3, 4]
    for items, cause in (({"x": [3]}, r"has only \(1,\)"), ({"z": [3, 4]}, "is missing")):
        save("d/2.data", **items)
        with pytest.raises(DataError, match=rf"2\.data {cause}"):
            read("hdf5", "d")
    os.remove("d/2.data")
    with pytest.raises(DataError, match=r'a\.h5: "x" cannot be read.*2\.data is missing'):
        read("hdf5", "d")
    assert read("hdf5", "d", columns=["y"]) == {"y": [0, 1, 2, 3]}


@pytest.mark.parametrize("own", [".", "./a.h5"])
def test_a_virtual_dataset_may_name_its_own_file(own):
    save("a.h5", raw=[1, 2], x=virtual(own, name="raw"))
    assert read("hdf5", "a.h5") == {"raw": [1, 2], "x": [1, 2]}


def test_a_virtual_series_has_all_its_parts():
    space = h5py.h5s.create_simple((0,), (h5py.h5s.UNLIMITED,))
    space.select_hyperslab((0,), (h5py.h5s.UNLIMITED,), (2,), (2,))
    plan = h5py.h5p.create(h5py.h5p.DATASET_CREATE)
    plan.set_virtual(space, b"%b.data", b"x", h5py.h5s.create_simple((2,)))
    with h5py.File("a.h5", "w") as file:
        h5py.h5d.create(file.id, b"x", h5py.h5t.NATIVE_INT64, space, plan)
    for part in range(2):
        save(f"{part}.data", x=[2 * part, 2 * part + 1])
        assert read("hdf5", "a.h5") == {"x": list(range(2 * part + 2))}


def test_external_storage_that_is_short_or_missing_is_named():
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (6,), np.int64, external=[("raw.data", 8, h5py.h5f.UNLIMITED)])
    with pytest.raises(DataError, match=r"a\.h5 keeps values elsewhere: .*raw\.data"):
        read("hdf5", "a.h5")
    write("raw.data", np.arange(6).tobytes())
    with pytest.raises(DataError, match=r"raw\.data, which has 48 bytes and not 56"):
        read("hdf5", "a.h5")


def test_every_type_has_one_form_in_every_batch():
    def write_types(path, order, text):
        colors = h5py.enum_dtype({"red": 0, "blue": 7}, f"{order}i2")
        table = np.array([(2**64 - 1, [1, 2])] * 2, [("id", f"{order}u8"), ("xy", f"{order}f4", 2)])
        save(path, table=table, text=text, flag=[True, False], half=np.ones(2, f"{order}f2"))
        with h5py.File(path, "a") as file:
            file.create_dataset("color", data=[0, 7], dtype=colors)
            file.create_dataset("ids", (2,), h5py.vlen_dtype(np.int16))[1] = [1, 2, 3]

    write_types("1.h5", ">", np.array([b"a", b""]))
    write_types("2.h5", "<", ["é", "b"])
    with h5py.File("1.h5") as like:
        save("0.h5", **{name: [] for name in like})
    kinds = {"color": "int16", "flag": "bool", "half": "float16", "ids": "int16"}
    kinds |= {"table.id": "uint64", "table.xy": "float32"}
    for size in (1, 3):
        batches = list(hdf5_loader(".", {"pad": {"fields": "ids"}}, batch_size=size))
        for name, kind in kinds.items():
            assert {str(batch[name].dtype) for batch in batches} == {f"torch.{kind}"}
        assert column(batches, "text") == ["a", "", "é", "b"]
        assert column(batches, "table.id") == [2**64 - 1] * 4
        assert column(batches, "color") == [0, 7, 0, 7]


@pytest.mark.parametrize(
    "dtype",
    [h5py.ref_dtype, np.dtype([("to", h5py.regionref_dtype)]), h5py.vlen_dtype(np.dtype(">i4"))],
)
def test_a_type_that_cannot_be_kept_is_refused(dtype):
    with h5py.File("a.h5", "w") as file:
        file.create_dataset("x", (1,), dtype)
        file["y"] = [1]
    with pytest.raises(DataError, match='"x" has a type that is not read'):
        read("hdf5", "a.h5")
    assert read("hdf5", "a.h5", columns=["y"]) == {"y": [1]}


@pytest.mark.parametrize(
    "dtypes",
    [
        (h5py.vlen_dtype(np.int64), h5py.vlen_dtype(np.float32)),
        (h5py.enum_dtype({"cat": 0, "dog": 1}), h5py.enum_dtype({"dog": 0, "cat": 1})),
    ],
)
def test_files_whose_types_only_look_alike_are_refused(dtypes):
    for number, dtype in enumerate(dtypes):
        with h5py.File(f"{number}.h5", "w") as file:
            file.create_dataset("x", (1,), dtype)
    with pytest.raises(DataError, match=r"1\.h5 .*\nSave all the files with one type"):
        read("hdf5", ".")


def test_two_fields_of_one_name_are_refused():
    save("a.h5", **{"t": np.zeros(1, [("n", "i2")]), "t.n": [1]})
    with pytest.raises(DataError, match=r'called "t\.n"'):
        read("hdf5", "a.h5")


def test_a_file_may_be_one_sample_with_its_single_values():
    for number in range(2):
        with h5py.File(f"{number}.h5", "w") as file:
            file.update(
                {"x": np.full((2, 3), number), "y": [1, 2, 3], "age": 7 + number, "who": "é"}
            )
    (batch,) = loader_of({"type": "hdf5", "path": ".", "unit": "file"})
    assert (batch["x"].shape, batch["x"][:, 0, 0].tolist()) == ((2, 2, 3), [0, 1])
    assert (batch["age"].tolist(), batch["who"]) == ([7, 8], ["é"] * 2)
