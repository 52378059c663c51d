import csv
import os
from pathlib import Path

import pyarrow
import pyarrow.parquet
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import loader_of, write
from tests.support.loaders import read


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


def test_a_file_that_changes_before_all_its_groups_are_read_is_named():
    pyarrow.parquet.write_table(pyarrow.table({"n": range(6)}), "a.parquet", row_group_size=2)
    batches = iter(loader_of({"type": "parquet", "path": "a.parquet"}, batch_size=2))
    next(batches)
    os.utime("a.parquet", ns=(0, 0))
    with pytest.raises(DataError, match=r"a\.parquet has changed since it was indexed"):
        next(batches)


def test_empty_files_and_row_groups_shift_no_row():
    schema = pyarrow.schema({"n": pyarrow.int64()})
    for name, groups in {"a": [], "b": [[], [0, 1], [], [2]], "c": [[]], "d": [[3], []]}.items():
        with pyarrow.parquet.ParquetWriter(f"{name}.parquet", schema) as writer:
            for rows in groups:
                writer.write_table(pyarrow.table({"n": rows}, schema))
    for memory_mb in (256, 0):
        got = read("parquet", ".", {"shuffle": True, "with_index": True}, memory_mb=memory_mb)
        assert got["n"] == got["_index"]
        assert sorted(got["n"]) == [0, 1, 2, 3]
