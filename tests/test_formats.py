import csv
import gzip
import io
import json
import os
import sys
import tarfile
from pathlib import Path

import h5py
import numpy as np
import pyarrow
import pyarrow.parquet
import pytest
import torch
import webdataset
from helpers import column, loader_of, noise, write
from PIL import Image

from pipelines import ConfigError, DataError


def read(kind, path=None, loader=None, transforms=None, **options):
    source = {"type": kind, **options} | ({"path": path} if path else {})
    batches = list(loader_of(source, transforms, **(loader or {})))
    return {name: column(batches, name) for name in batches[0]}


LINES = ["one", "", "दो\u2028two", " three\x0c", "네"]


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ("\n".join(LINES) + "\n", {}),
        ("\r\n".join(LINES), {}),
        ("\r".join(LINES) + "\r", {}),
        ("\n".join(LINES).encode("utf-8-sig"), {}),
        ("\r\n".join(LINES).encode("utf-16"), {}),
        ("\n".join(LINES).encode("gb18030"), {"encoding": "gb18030"}),
        (gzip.compress("\n".join(LINES).encode(), mtime=0), {}),
    ],
    ids=["lf", "crlf", "cr", "bom", "utf-16", "gb18030", "gzip"],
)
def test_text_has_a_sample_on_each_line(content, options):
    path = write("a.txt", content)
    assert read("text", path, **options) == {"text": LINES}
    assert read("text", path, skip_blank=True, **options)["text"] == [*filter(None, LINES)]


def test_lines_across_chunks_and_files():
    lines = [f"{n} " + "x" * (n * 7919 % 30_000) for n in range(200)] + ["y" * 3_000_000, "a\rb"]
    write("lines/2.txt", "\r\n".join(lines[:100]))
    write("lines/3.txt", "")
    write("lines/10.txt", "\n".join(lines[100:]))
    assert read("text", "lines")["text"] == lines
    assert sorted(read("text", "lines", {"shuffle": True})["text"]) == sorted(lines)


def test_undecodable_lines_are_named():
    with pytest.raises(DataError, match=r"a\.txt, line 2: this is not UTF-8(?s:.*)encoding"):
        read("text", write("a.txt", b"a\n" + "한글".encode("cp949")))
    with pytest.raises(DataError, match="utf-16-le"):
        read("text", write("b.txt", "ab\ncd".encode("utf-16-le")))


def test_parallel_files_pair_line_by_line():
    write("c/train.en", "one\n\nthree\n")
    write("c/train.hi", "एक\r\nदो\r\nतीन")
    options = {"root": "c", "fields": {"en": "train.en", "hi": "train.hi"}}
    assert read("text", **options) == {"en": ["one", "", "three"], "hi": ["एक", "दो", "तीन"]}
    write("c/train.hi", "एक\nदो\n")
    with pytest.raises(DataError, match=r"train\.en has 3 lines, but .*train\.hi has 2"):
        read("text", **options)


RECORDS = [
    {"id": n, "text": f"글 {n}", "meta": {"lang": "ko", "tags": [n, 2]}, "a.b": n / 2}
    for n in range(5)
]


def json_lines(records):
    return "\n".join(json.dumps(record, ensure_ascii=False) for record in records) + "\n"


def test_json_lines_with_nested_keys():
    path = write("a.jsonl.gz", gzip.compress(("\n" + json_lines(RECORDS) + " \n").encode()))
    assert read("jsonl", path) == {key: [each[key] for each in RECORDS] for key in RECORDS[0]}
    assert read("jsonl", ".", columns=["meta.lang", "meta.tags.0", "a.b"]) == {
        "meta.lang": ["ko"] * 5,
        "meta.tags.0": [0, 1, 2, 3, 4],
        "a.b": [0, 0.5, 1, 1.5, 2],
    }
    source = {
        "type": "jsonl",
        "path": path,
        "columns": ["meta.tags"],
        "types": {"meta.tags": "int16"},
    }
    assert next(iter(loader_of(source)))["meta.tags"].dtype == torch.int16


@pytest.mark.parametrize(
    ("line", "options", "message"),
    [
        ('{"n": 1', {}, "not JSON"),
        ("[1]", {}, "holds a JSON list"),
        ("{}", {}, 'has no key "n"'),
        ('{"n": 1, "m": 2}', {}, 'the key "m", which the first line lacks'),
        ('{"n": null}', {}, "null, but a number"),
        ('{"n": "7"}', {}, "but a number"),
        ('{"n": 1.5}', {"types": {"n": "int64"}}, "which is no int64"),
        ('{"n": 300}', {"types": {"n": "uint8"}}, "which is no uint8"),
    ],
)
def test_a_bad_json_line_is_named_or_skipped(line, options, message):
    path = write("a.jsonl", '{"n": 0}\n\n' + line + '\n{"n": 2}')
    with pytest.raises(DataError, match=rf"a\.jsonl, line 3: .*{message}"):
        read("jsonl", path, {"shuffle": True, "batch_size": 1}, **options)
    assert read("jsonl", path, {"on_error": "skip"}, **options) == {"n": [0, 2]}


def test_missing_keys_can_be_filled():
    path = write("a.jsonl", json_lines([{"n": 1}, {"n": None, "m": "x"}, {}]))
    assert read("jsonl", path, fill={"n": -1, "m": ""}) == {"n": [1, -1, -1], "m": ["", "x", ""]}
    with pytest.raises(ConfigError, match=r'source\.columns: there is no key "k"'):
        read("jsonl", path, columns=["k"])


def parquet_rows(numbers):
    return {
        "n": list(numbers),
        "text": [f"row {n}" for n in numbers],
        "ids": [[n] * (1 + n % 3) for n in numbers],
        "pair": [[n / 2, 1.0] for n in numbers],
        "meta": [{"k": str(n)} for n in numbers],
    }


@pytest.fixture
def parquet_folder():
    os.mkdir("p")
    for name, numbers in (("1", range(70)), ("2", range(70, 70)), ("10", range(70, 100))):
        table = pyarrow.table(parquet_rows(numbers), pyarrow.table(parquet_rows([1])).schema)
        if name == "10":  # as another writer would spell it
            table = table.set_column(1, "text", table["text"].dictionary_encode())
        pyarrow.parquet.write_table(table, f"p/{name}.parquet", row_group_size=16)
    return "p"


@pytest.mark.parametrize("memory_mb", [256, 0])
@pytest.mark.parametrize("shuffle", [False, True])
def test_parquet_decodes_each_row_group_once(
    parquet_folder, monkeypatch, cache, shuffle, memory_mb
):
    decoded, original = [], pyarrow.parquet.ParquetFile.read_row_group
    monkeypatch.setattr(
        pyarrow.parquet.ParquetFile,
        "read_row_group",
        lambda file, *arguments: decoded.append(1) or original(file, *arguments),
    )
    loader, pad = {"shuffle": shuffle, "batch_size": 7}, {"pad": {"fields": "ids", "value": -1}}
    got = read("parquet", parquet_folder, loader, pad, memory_mb=memory_mb)
    got["ids"] = [[each for each in ids if each >= 0] for ids in got["ids"]]
    del got["ids_mask"]
    assert got == parquet_rows(got["n"])
    assert sorted(got["n"]) == list(range(100))
    assert len(decoded) <= 8
    assert bool(list(cache.glob("copies/*"))) == (shuffle and not memory_mb)


def test_parquet_faults_are_named(parquet_folder):
    assert list(read("parquet", "p", columns=["text", "n"])) == ["text", "n"]
    with pytest.raises(ConfigError, match='no column "txt"'):
        read("parquet", "p", columns=["txt"])
    pyarrow.parquet.write_table(pyarrow.table({"n": [1, None]}), "p/11.parquet")
    with pytest.raises(DataError, match=r'11\.parquet has nothing in the column "text"'):
        read("parquet", "p")
    with pytest.raises(DataError, match=r'11\.parquet, row 1, column "n": null'):
        read("parquet", "p", columns=["n"])
    assert read("parquet", "p", columns=["n"], fill={"n": -1})["n"][-2:] == [1, -1]
    write("p/12.parquet", Path("p/1.parquet").read_bytes()[:-9])
    with pytest.raises(DataError, match=r"12\.parquet cannot be read"):
        read("parquet", "p")


def test_public_parquet_files(public):
    for path in sorted((public / "parquet").glob("*.parquet")):
        expected = pyarrow.parquet.read_table(path).to_pydict()
        assert read("parquet", str(path), {"batch_size": 1}) == expected
    with open(public / "parquet/delta_byte_array_expect.csv") as file:
        names = [row["c_last_name"] or None for row in csv.DictReader(file)]
    assert read("parquet", str(public / "parquet/delta_byte_array.parquet"))["c_last_name"] == names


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


@pytest.mark.parametrize(("kind", "module"), [("parquet", "pyarrow"), ("hdf5", "h5py")])
def test_a_missing_library_names_its_extra(kind, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"batch-pipelines\[{kind}\]"):
        read(kind, ".")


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
    with pytest.raises(DataError, match=r"record 0: 1\.jpg: The picture cannot be decoded"):
        read("tar", write_tar("bad.tar", [("1.jpg", b"no")]))


def test_a_tar_sample_unlike_the_first_is_named_or_skipped():
    path = write_tar("a.tar", [("1.cls", b"1"), ("1.txt", b"a"), ("2.cls", b"2")])
    with pytest.raises(DataError, match='"2" has cls, but the first sample cls, txt'):
        read("tar", path, {"batch_size": 1})
    assert read("tar", path, {"on_error": "skip"})["cls"] == [1]


def test_parallel_files_pair_by_name():
    for name in ("a.en", "b.en", "b.hi", "c.hi"):
        write(name, name)
    fields = {"en": "*.en", "hi": "*.hi"}
    with pytest.raises(DataError, match=r"a\.en would pair with .*b\.hi"):
        read("text", fields=fields)
    assert read("text", fields=fields, pair_by="order")["hi"] == ["b.hi", "c.hi"]


@pytest.mark.parametrize(
    ("good", "bad", "transforms"),
    [
        ([1, 2], None, {"pad": {"fields": "v"}}),
        ("a", None, {"tokenize": {"tokenizer": "bytes"}}),
        ("a", 42, {"tokenize": {"tokenizer": "bytes", "fields": "v"}}),
    ],
)
def test_a_value_that_a_transform_cannot_take_is_named_or_skipped(good, bad, transforms):
    path = write("a.jsonl", json_lines([{"v": good}, {"v": bad}]))
    with pytest.raises(DataError, match=r'line 2: "v" is'):
        read("jsonl", path, None, transforms)
    assert len(read("jsonl", path, {"on_error": "skip"}, transforms)["v"]) == 1
