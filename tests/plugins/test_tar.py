import gzip
import io
import tarfile
from pathlib import Path

import numpy as np
import pytest
import webdataset
from PIL import Image

from pipelines import DataError
from tests.helpers import noise, write
from tests.support.decoding import decoded
from tests.support.loaders import read


def write_tar(path, members):
    with tarfile.open(path, "w:gz" if path.endswith("gz") else "w") as archive:
        for name, data in members:
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return path


def test_shards_written_by_webdataset_are_read_in_place(cache):
    for shard in range(2):
        with webdataset.TarWriter(f"{shard}.tar") as writer:
            for n in range(5 * shard, 5 * shard + 5):
                sample = {"png": noise(4, 6, n), "cls": n, "txt": f"글 {n}", "json": {"n": n}}
                writer.write({"__key__": f"a.b/{n}", "left.npy": np.arange(2) + n, **sample})
    got = read("tar", ".", {"shuffle": True, "workers": 2, "batch_size": 3})
    order = got["cls"]
    assert sorted(order) == list(range(10)) != order
    assert got == {
        "__key__": [f"a.b/{n}" for n in order],
        "cls": order,
        "json": [{"n": n} for n in order],
        "left.npy": [[n, n + 1] for n in order],
        "png": [noise(4, 6, n).tolist() for n in order],
        "txt": [f"글 {n}" for n in order],
    }
    assert not (cache / "copies").exists()


def encoded(pixels, kind):
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, kind)
    return file.getvalue()


def test_tar_fields_take_the_first_extension_that_a_sample_has():
    long, mask = "x" * 150, encoded(np.eye(8, dtype=np.uint8) * 3, "PNG")
    members = [("._1.jpg", b"?"), ("README", b"?"), ("1.JPG", encoded(noise(8, 8), "JPEG"))]
    members += [
        ("1.seg.png", mask),
        (f"{long}.png", encoded(noise(8, 8), "PNG")),
        (f"{long}.seg.png", mask),
    ]
    path = write_tar("a.tar.gz", members)
    got = read(
        "tar", path, None, {"to_tensor": {}}, fields={"image": ["jpg", "png"], "mask": "seg.png"}
    )
    assert (got["__key__"], np.shape(got["image"])) == (["1", long], (2, 3, 8, 8))
    assert got["mask"] == [(np.eye(8) * 3).tolist()] * 2
    assert read("tar", path, decode=False, fields={"m": "seg.png"})["m"] == [mask, mask]
    with pytest.raises(DataError, match=r'a\.tar\.gz, record 1: "x+" has no jpg'):
        read("tar", path, fields={"image": "jpg"})


def test_broken_shards_are_refused():
    apart = write_tar("apart.tar", [("1.cls", b"1"), ("2.cls", b"2"), ("1.txt", b"a")])
    with pytest.raises(DataError, match=r'apart\.tar: .*"1" lie apart'):
        read("tar", apart)
    whole = Path(write_tar("whole.tar", [(f"{n}.cls", b"1") for n in range(4)])).read_bytes()
    for broken in (whole[:2048], whole[:1600], whole[:2048] + b"?" * 512 + whole[2560:]):
        with pytest.raises(DataError, match=r"cut\.tar"):
            read("tar", write("cut.tar", broken))
    with pytest.raises(DataError, match=r"record 0: 1\.jpg: The image cannot be decoded"):
        read("tar", write_tar("bad.tar", [("1.jpg", b"no")]))


def test_a_tar_sample_unlike_the_first_is_named_or_skipped():
    path = write_tar("a.tar", [("1.cls", b"1"), ("1.txt", b"a"), ("2.cls", b"2")])
    with pytest.raises(DataError, match='"2" has cls, but the first sample cls, txt'):
        read("tar", path, {"batch_size": 1})
    assert read("tar", path, {"on_error": "skip"})["cls"] == [1]


def shard(numbers):
    return Path(write_tar("part.tar", [(f"{n}.cls", b"%d" % n) for n in numbers])).read_bytes()


def test_joined_shards_are_read_whole_whatever_their_records():
    first, second = shard(range(50)), shard(range(40, 60))
    expected = [*range(50), *range(40, 60)]
    for joined in (
        first + second,
        first[: 51 * 1024] + second,
        first + second.ljust(65536, b"\0"),
    ):
        assert read("tar", write("a.tar", joined))["cls"] == expected
    packed = gzip.compress(first) + gzip.compress(second)
    assert read("tar", write("a.tgz", packed))["cls"] == expected


def test_zeros_or_rubbish_in_place_of_members_are_named():
    whole = shard(range(100))
    for broken, place in (
        (whole[:20480] + bytes(4096) + whole[24576:], "20,480"),
        (whole[:20480] + bytes(512) + whole[20992:], "20,480"),
        (whole[:51200].ljust(len(whole), b"\0"), "51,200"),
        (whole + b"rubbish", "112,640"),
        (gzip.compress(whole[:51200]), "51,200"),
    ):
        with pytest.raises(DataError, match=rf"a\.tar: it is cut short or damaged.* byte {place}"):
            read("tar", write("a.tar", broken))


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"type": tarfile.GNUTYPE_SPARSE}, "sparse file"), ({"size": -512}, "negative size")],
)
def test_a_member_that_cannot_be_read_in_place_is_named(change, cause):
    member = tarfile.TarInfo("1.cls")
    for name, value in change.items():
        setattr(member, name, value)
    data = shard([0])[:1024] + member.tobuf(tarfile.GNU_FORMAT) + bytes(1024)
    with pytest.raises(DataError, match=rf"1\.cls .*{cause}"):
        read("tar", write("a.tar", data))


def test_members_that_decode_reads_are_left_to_it_and_lossy_pictures_are_told(capsys):
    depth = np.array([[500, 520], [1200, 4000]], np.uint16)
    mask = Image.frombytes("P", (2, 2), bytes([0, 1, 2, 1]))
    mask.putpalette([0, 0, 0, 128, 0, 0, 0, 128, 0])
    mask.save(file := io.BytesIO(), "PNG")
    photo = noise(2, 2)
    members = {"png": encoded(photo, "PNG"), "depth.png": encoded(depth, "PNG")}
    members["mask.png"] = file.getvalue()
    path = write_tar("a.tar", [(f"a.{name}", data) for name, data in members.items()])
    (batch,) = decoded({"type": "tar", "path": path}, None)
    said = capsys.readouterr().err
    assert batch["mask.png"].shape == batch["depth.png"].shape == (1, 2, 2, 3)
    assert '{"depth.png": {type: array}}' in said
    assert '{"mask.png": {type: mask}}' in said
    assert "a.png" not in said

    kinds = {"png": "image", "depth.png": "array", "mask.png": "mask"}
    loader = decoded({"type": "tar", "path": path}, {n: {"type": k} for n, k in kinds.items()})
    (batch,) = loader
    assert loader.source.read(np.arange(1))["png"] == [members["png"]]
    assert batch["png"][0].tolist() == photo.tolist()
    assert batch["depth.png"][0].tolist() == depth.tolist()
    assert batch["mask.png"][0].tolist() == [[0, 1], [2, 1]]
    assert not capsys.readouterr().err


def test_members_without_an_extension_are_told(capsys):
    path = write_tar("a.tar", [("README", b""), ("7.cls", b"1"), ("7", b"data")])
    assert read("tar", path)["cls"] == [1]
    assert 'such as "7"' in capsys.readouterr().err
    assert read("tar", path, fields={"label": "cls"})["label"] == [1]
    assert not capsys.readouterr().err
