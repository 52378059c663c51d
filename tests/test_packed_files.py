import bz2
import gzip
import io
import lzma
import os
import random

import numpy as np
import pytest
from backports import zstd
from helpers import column, loader_of, write

from pipelines import ConfigError, DataError
from pipelines.storage.cache import copies

PACKERS = {"gz": gzip, "bz2": bz2, "xz": lzma, "zst": zstd}
TEXT = "id\ttext\n" + "".join(f'{n}\t"한\n{n}"\n' for n in range(300))


def table(path=".", **options):
    return loader_of({"type": "tsv", "path": path, **options}, shuffle=True, progress="auto")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
@pytest.mark.parametrize("suffix", PACKERS)
def test_a_packed_table_is_unpacked_once_and_reads_as_the_plain_one(suffix, encoding, capsys):
    data = TEXT.encode(encoding)
    pack = PACKERS[suffix].compress
    write(f"d/t.tsv.{suffix}", pack(data[:1001]) + pack(data[1001:]))
    expected = list(table(write("plain.tsv", TEXT)))
    for first_time in (True, False):
        assert list(table("d")) == expected
        assert ("Unpacking" in capsys.readouterr().err) == first_time


@pytest.mark.parametrize("suffix", PACKERS)
def test_a_cut_off_archive_is_refused_and_leaves_no_copy(suffix, cache):
    write(f"t.tsv.{suffix}", PACKERS[suffix].compress(TEXT.encode())[:-9])
    with pytest.raises(DataError, match=rf"t\.tsv\.{suffix} cannot be unpacked"):
        table()
    assert all(path.suffix == ".lock" for path in cache.glob("copies/*"))


def test_an_error_inside_names_the_packed_file():
    write("t.tsv.gz", gzip.compress(b"a\tb\n1\t2\n3\n4\t5\n"))
    with pytest.raises(DataError, match=r"t\.tsv\.gz, line 3"):
        table()


def test_a_copy_is_made_again_when_it_or_its_original_changes(cache):
    for word in ("one", "two"):
        write("t.tsv.gz", gzip.compress(f"a\n{word}\n".encode()))
        assert column(table(), "a") == [word]
    (copy,) = [path for path in cache.glob("copies/*") if not path.suffix]
    copy.write_text("a\nbad\n")
    assert column(table(), "a") == ["two"]


def test_unpacking_stops_at_the_limit_and_before_the_disk_is_full(monkeypatch):
    write("t.tsv.gz", gzip.compress(b"a\n" * 10**6))
    with pytest.raises(DataError, match="max_unpacked_gb"):
        table(max_unpacked_gb=0.001)
    monkeypatch.setattr(copies, "KEPT_FREE_BYTES", 10**18)
    with pytest.raises(DataError, match=r"(?s)nearly full.*cache_dir"):
        table()


def arrays(path=".", **options):
    return loader_of({"type": "npy", "path": path, **options}, shuffle=True, with_index=True)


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


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_nothing_is_unpickled_unless_allowed_even_after_it_once_was(name):
    (np.save if name == "a.npy" else np.savez_compressed)(name, np.array([Trap()], object))
    arrays(allow_pickle=True)
    with pytest.raises(DataError, match=r"(?s)could run any code.*allow_pickle=true"):
        arrays()
    assert not os.path.exists("unpickled")


def test_ragged_object_arrays_are_read_when_allowed():
    write("a.npy", np.array([np.array([1, 2, 3]), [4], np.array([5, 6])], object))
    (batch,) = loader_of({"type": "npy", "path": ".", "allow_pickle": True}, {"pad": {}})
    assert batch["data"].tolist() == [[1, 2, 3], [4, 0, 0], [5, 6, 0]]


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


def random_npy(rng):
    kinds = [
        "<i4",
        ">u2",
        "?",
        "<f2",
        ">c16",
        "<U2",
        "S3",
        "i1",
        [("a", "<i2"), ("é", ">f4", (2,))],
    ]
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
    array = (
        np.arange(np.prod(shape)).reshape(shape, order=rng.choice("CF")).astype(rng.choice(kinds))
    )
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version=rng.choice([(1, 0), (2, 0), (3, 0)]))
    return out.getvalue()


def check_against_np_load(data, intact):
    """What we read is what `np.load` reads. A damaged file may be refused instead."""
    try:
        source = loader_of({"type": "npy", "path": write("a.npy", data)}).source
        got = source.read(np.arange(len(source)))
    except DataError:
        assert not intact
        return
    expected = np.load(io.BytesIO(data))
    for name in expected.dtype.names or ["data"]:
        part = expected[name] if expected.dtype.names else expected
        assert (got[name].dtype, got[name].shape) == (part.dtype, part.shape)
        assert got[name].tobytes() == part.tobytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_intact_and_damaged_headers_read_as_np_load_or_are_refused(seed):
    rng = random.Random(seed)
    for _ in range(40):
        data = random_npy(rng)
        check_against_np_load(data, intact=True)
        at = rng.randrange(80)
        check_against_np_load(
            data[:at] + bytes([rng.choice(b"0129 ,'()-Lf<\0\xff")]) + data[at + 1 :], intact=False
        )


@pytest.mark.parametrize("shape", [b"(03, 2)", b"(3L,2L)"])
def test_odd_spellings_of_a_shape_are_read_right(shape):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.arange(6).reshape(3, 2), version=(3, 0))
    path = write("a.npy", out.getvalue().replace(b"(3, 2), } ", shape + b", }"))
    assert column(loader_of({"type": "npy", "path": path}), "data") == [[0, 1], [2, 3], [4, 5]]
