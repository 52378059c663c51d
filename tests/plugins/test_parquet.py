import csv
import datetime
import decimal
import gc
import json
import os
import pickle
import sys
import uuid
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

from pipelines import ConfigError, DataError
from pipelines.testing import check_source
from tests.helpers import column, loader_of, write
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
        table = pa.table(parquet_rows(numbers), pa.table(parquet_rows([1])).schema)
        if name == "10":  # as another writer would spell it
            table = table.set_column(1, "text", table["text"].dictionary_encode())
        pq.write_table(table, f"p/{name}.parquet", row_group_size=16)
    return "p"


@pytest.fixture
def decoded(monkeypatch):
    """Gets an item whenever the decoding of a row group starts."""
    started, original = [], pq.ParquetFile.iter_batches
    monkeypatch.setattr(
        pq.ParquetFile,
        "iter_batches",
        lambda file, *arguments: started.append(1) or original(file, *arguments),
    )
    return started


@pytest.mark.parametrize("memory_mb", [256, 0])
@pytest.mark.parametrize("shuffle", [False, True])
def test_parquet_decodes_each_row_group_once(parquet_folder, decoded, cache, shuffle, memory_mb):
    loader, pad = {"shuffle": shuffle, "batch_size": 7}, {"pad": {"fields": "ids", "value": -1}}
    got = read("parquet", parquet_folder, loader, pad, memory_mb=memory_mb)
    got["ids"] = [[each for each in ids if each >= 0] for ids in got["ids"]]
    del got["ids_mask"]
    assert got == parquet_rows(got["n"])
    assert sorted(got["n"]) == list(range(100))
    assert len(decoded) == 7 + 1  # and the first rows, for the shape of the lists
    assert bool(list(cache.glob("copies/*"))) == (shuffle and not memory_mb)


@pytest.mark.parametrize("memory_mb", [256, 0])
def test_only_small_row_groups_are_read_without_a_buffer(monkeypatch, memory_mb):
    texts = [os.urandom(1000).hex() for _ in range(60)]
    with pq.ParquetWriter("a.parquet", pa.schema({"text": pa.string()})) as writer:
        for part in (texts[:5], texts[5:]):
            writer.write_table(pa.table({"text": part}))
    decoder = parquet_loader("a.parquet").source.function.pieces.decoder
    monkeypatch.setattr(sys.modules[decoder.__module__], "WHOLE_GROUP_BYTES", 50_000)
    buffers, original = [], pq.ParquetFile.__init__

    def noting(file, *arguments, **options):
        buffers.extend([options["buffer_size"]] if "metadata" in options else [])
        original(file, *arguments, **options)

    monkeypatch.setattr(pq.ParquetFile, "__init__", noting)
    got = read("parquet", "a.parquet", {"shuffle": True}, memory_mb=memory_mb)
    assert sorted(got["text"]) == sorted(texts)
    assert sorted(map(bool, buffers)) == [False, True]


def test_parquet_faults_are_named(parquet_folder):
    assert list(read("parquet", "p", columns=["text", "n"])) == ["text", "n"]
    with pytest.raises(ConfigError, match='no column "txt"'):
        read("parquet", "p", columns=["txt"])
    pq.write_table(pa.table({"n": [1, None]}), "p/11.parquet")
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
        expected = pq.read_table(path).to_pydict()
        assert read("parquet", str(path), {"batch_size": 1}) == expected
    with open(public / "parquet/delta_byte_array_expect.csv") as file:
        names = [row["c_last_name"] or None for row in csv.DictReader(file)]
    assert read("parquet", str(public / "parquet/delta_byte_array.parquet"))["c_last_name"] == names


def test_a_file_that_changes_before_all_its_groups_are_read_is_named():
    pq.write_table(pa.table({"n": range(6)}), "a.parquet", row_group_size=2)
    batches = iter(loader_of({"type": "parquet", "path": "a.parquet"}, batch_size=2))
    next(batches)
    os.utime("a.parquet", ns=(0, 0))
    with pytest.raises(DataError, match=r"a\.parquet has changed since it was indexed"):
        next(batches)


def test_empty_files_and_row_groups_shift_no_row():
    schema = pa.schema({"n": pa.int64()})
    for name, groups in {"a": [], "b": [[], [0, 1], [], [2]], "c": [[]], "d": [[3], []]}.items():
        with pq.ParquetWriter(f"{name}.parquet", schema) as writer:
            for rows in groups:
                writer.write_table(pa.table({"n": rows}, schema))
    for memory_mb in (256, 0):
        got = read("parquet", ".", {"shuffle": True, "with_index": True}, memory_mb=memory_mb)
        assert got["n"] == got["_index"]
        assert sorted(got["n"]) == [0, 1, 2, 3]


def save(path, columns, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path, **options)


def shards(*arrays):
    """The column "a" in a file for each array, after a file without rows."""
    save("s/0.parquet", {"a": pa.array([], pa.float64())})
    for number, array in enumerate(arrays, 1):
        save(f"s/{number}.parquet", {"a": array}, row_group_size=3)


def parquet_loader(path="s", transforms=None, loader=None, **options):
    return loader_of({"type": "parquet", "path": path, **options}, transforms, **(loader or {}))


def each_way(**options):
    """The rows of "a" as the source gives them: decoded and mapped, together and alone."""
    for memory_mb in (256, 0):
        source = parquet_loader(loader={"shuffle": True}, memory_mb=memory_mb, **options).source
        everything = np.arange(len(source))
        yield list(source.read(everything)["a"])
        yield list(pickle.loads(pickle.dumps(source)).read(everything[::-1])["a"])[::-1]
        yield [source.read(everything[at : at + 1])["a"][0] for at in everything]


def assert_rows_are(expected, **options):
    for rows in each_way(**options):
        assert len(rows) == len(expected)
        for row, wanted in zip(rows, expected, strict=True):
            np.testing.assert_array_equal(row, wanted, strict=True)


def assert_lists_in_every_batch(expected, **options):
    assert all(rows == expected for rows in each_way(**options))
    for size in (1, 2):
        batches = [each["a"] for each in parquet_loader(loader={"batch_size": size}, **options)]
        assert {type(batch) for batch in batches} == {list}
        assert repr([row for batch in batches for row in batch]) == repr(expected)


@pytest.mark.parametrize("dtype", ["?", "i1", "u2", "i8", "u8", "f2", "f4"])
def test_numbers_keep_their_type(dtype):
    values = np.array([0, 1, -1, 2**62 + 1 if dtype[-1] == "8" else 5]).astype(dtype)
    shards(values, pa.nulls(1))
    assert_rows_are([*values, values[0]], fill={"a": values[0].item()})
    shards(pa.ListArray.from_arrays([0, 1, 1, 4], values), [[]])
    assert_rows_are([values[:1], values[:0], values[1:], values[:0]])


@pytest.mark.parametrize("order", [None, [0, 1, 2], [1, 2, 0], [2, 1, 0]])
def test_a_tensor_has_its_shape(order):
    stored = np.arange(5 * 24, dtype=np.uint8).reshape(5, 2, 3, 4)
    kind = pa.fixed_shape_tensor(pa.uint8(), [2, 3, 4], permutation=order)
    flat = pa.FixedSizeListArray.from_arrays(stored.ravel(), 24)
    tensors = pa.ExtensionArray.from_storage(kind, flat)
    expected = [row.transpose(order or [0, 1, 2]) for row in stored]
    shards(tensors, pa.nulls(1))
    assert_rows_are([*expected, np.full_like(expected[0], 9)], fill={"a": 9})
    with pytest.raises(DataError, match=r'2\.parquet, row 0, column "a": null'):
        list(parquet_loader())
    shards(pa.StructArray.from_arrays([tensors], ["t"]), pa.nulls(1))
    assert_lists_in_every_batch([*({"t": row.tolist()} for row in expected), None])


class Array2D(pa.ExtensionType):
    """As `datasets` registers it, under a name that does not clash with that."""

    NAME = "datasets.features.Array2DExtensionType"

    def __init__(self):
        super().__init__(pa.list_(pa.list_(pa.int16())), self.NAME)

    def __arrow_ext_serialize__(self):
        return json.dumps([[None, 4], "int16"]).encode()

    @classmethod
    def __arrow_ext_deserialize__(cls, storage, options):
        return cls()


@pytest.mark.parametrize("is_registered", [False, True])
def test_an_array_of_hugging_face_has_its_shape(is_registered, request):
    kind = Array2D()
    if is_registered:
        pa.register_extension_type(kind)
        request.addfinalizer(lambda: pa.unregister_extension_type(kind.NAME))
    rows = [[], [], [], [[1, 2, 3, 4]]]
    shards(pa.ExtensionArray.from_storage(kind, pa.array(rows, kind.storage_type)))
    assert_rows_are([np.array(row, np.int16).reshape(-1, 4) for row in rows])


def test_empty_rows_have_the_axes_of_the_others():
    boxes = pa.list_(pa.list_(pa.float32()))
    rows = [[], [[1, 2, 3, 4]], [], [], [[1, 2]], [[1, 2, 3, 4]] * 2]
    shards(pa.array(rows, boxes))
    assert_rows_are([np.array(row, "f4") if row else np.empty((0, 4), "f4") for row in rows])
    batches = list(parquet_loader(transforms={"pad": {"axes": 2}}, loader={"batch_size": 2}))
    assert [batch["a"].shape for batch in batches] == [(2, 1, 4), (2, 0, 4), (2, 2, 4)]
    assert {batch["a"].dtype for batch in batches} == {torch.float32}


@pytest.mark.parametrize(
    ("odd", "cause"),
    [([[1], [2, 3]], "differ in length"), ([[2**62 + 1, None]], "null"), ([None], "null")],
)
def test_lists_that_are_no_arrays_are_lists_throughout_or_refused(odd, cause):
    rows = [[[1, 2]], [[3, 4]], odd, []]
    shards(rows)
    assert_lists_in_every_batch(rows)
    shards(rows[:2], pa.array(rows[2:], pa.list_(pa.list_(pa.int64()))))
    with pytest.raises(DataError, match=rf'2\.parquet, row 0, column "a": .*{cause}.*\n.*as_lists'):
        list(parquet_loader())
    assert_lists_in_every_batch(rows, as_lists=["a"])


def test_null_lists_of_numbers_are_filled_or_refused():
    shards(
        pa.array([[1, 2], None, [3]], pa.list_(pa.int8())),
        pa.array([[None, 4]], pa.list_(pa.int8())),
    )
    with pytest.raises(DataError, match=r'1\.parquet, row 1, column "a": null'):
        list(parquet_loader())
    assert_rows_are([np.int8(row) for row in ([1, 2], [], [3], [-1, 4])], fill={"a": -1})
    assert_lists_in_every_batch([[1, 2], None, [3], [None, 4]], as_lists=["a"])
    os.remove("s/2.parquet")
    assert_rows_are([np.int8(row) for row in ([1, 2], [7], [3])], fill={"a": [7]})
    for fill in (1.5, [1.5], 300, "x"):
        with pytest.raises(ConfigError, match=r"source\.fill\.a is no"):
            parquet_loader(fill={"a": fill})


OTHER_TYPES = [
    (pa.string(), ["é", "", None]),
    (pa.binary(2), [b"a\0", None]),
    (pa.decimal128(30, 1), [decimal.Decimal(f"{2**70}.5"), None]),
    (pa.date32(), [datetime.date(2020, 1, 2), None]),
    (pa.time64("ns"), [datetime.time(1, 2, 3, 4), None]),
    (pa.duration("us"), [datetime.timedelta(1, 2, 3), None]),
    (pa.timestamp("us"), [datetime.datetime(2020, 1, 2, 3, 4, 5, 6), None]),
    (pa.list_(pa.string()), [[], [], ["a", None], None]),
    (pa.list_(pa.list_(pa.string())), [[[]], [[]], [["a"]], []]),
    (pa.map_(pa.int64(), pa.float32()), [[(2**62 + 1, 0.5)], [(1, 1.0)], [], None]),
    (pa.struct({"id": pa.uint64()}), [{"id": 2**64 - 1}, {"id": None}, None]),
    (pa.null(), [None]),
]


@pytest.mark.parametrize(("kind", "rows"), OTHER_TYPES, ids=lambda each: str(each)[:20])
def test_other_types_are_python_values(kind, rows):
    shards(pa.array(rows, kind), pa.nulls(1))
    assert_lists_in_every_batch([*rows, None])


def test_a_map_with_text_keys_passes_through_the_cache_step():
    shards(pa.array([[("a", 1)], []], pa.map_(pa.string(), pa.int8())))
    assert read("parquet", "s", transforms={"cache": {}}) == {"a": [[("a", 1)], []]}


def test_extension_types_have_their_values():
    shards(pa.ExtensionArray.from_storage(pa.uuid(), pa.array([bytes(16)], pa.binary(16))))
    assert_lists_in_every_batch([uuid.UUID(int=0)])
    shards(pa.ExtensionArray.from_storage(pa.json_(), pa.array(["1"])), ["2"])
    assert_lists_in_every_batch(["1", "2"])
    shards(pa.ExtensionArray.from_storage(pa.bool8(), pa.array([0, 3], pa.int8())), [True])
    assert_rows_are(np.array([False, True, True]))


def test_nanoseconds_are_not_dropped():
    shards(pa.array([1001], pa.time64("ns")))
    with pytest.raises(DataError, match='column "a" cannot be kept'):
        list(parquet_loader())
    shards(pa.array([1001], pa.timestamp("ns", "UTC")))
    assert read("parquet", "s")["a"][0].value == 1001


def test_shards_that_spell_a_type_otherwise_are_one():
    def struct(text, numbers, names=("t", "n")):
        members = {"t": text, "n": numbers}
        return pa.StructArray.from_arrays([members[name] for name in names], names)

    shards(
        struct(pa.nulls(1), pa.array([[]])),
        struct(pa.array(["a"]).dictionary_encode(), pa.array([[1]], pa.list_(pa.int64(), 1))),
        struct(pa.array(["b"], pa.large_string()), pa.array([[2, 3]]), ("n", "t")),
    )
    save("s/4.parquet", {"a": [{"t": "c", "n": [4]}]}, use_compliant_nested_type=False)
    rows = [(None, []), ("a", [1]), ("b", [2, 3]), ("c", [4])]
    assert_lists_in_every_batch([{"t": text, "n": numbers} for text, numbers in rows])
    save("s/5.parquet", {"a": [{"t": "c", "n": [0.5]}]})
    with pytest.raises(DataError, match=r"5\.parquet has .*double.* but .*[23]\.parquet has"):
        parquet_loader()


def test_list_views_keep_their_last_row():
    rows = [[1], [], [2, 3]]
    try:
        shards(pa.array(rows, pa.list_view(pa.int8())))
    except pa.ArrowNotImplementedError:
        pytest.skip("this pyarrow writes no list views")
    assert_rows_are([np.int8(row) for row in rows])


def test_columns_are_told_apart_by_their_whole_names():
    save("a.parquet", {"a": [{"b": 1}], "a.b": [2], "ab": [3]})
    assert read("parquet", "a.parquet") == {"a": [{"b": 1}], "a.b": [2], "ab": [3]}
    assert read("parquet", "a.parquet", columns=["a.b"]) == {"a.b": [2]}
    pq.write_table(pa.table([[1], [2], [3]], ["a", "a", "b"]), "a.parquet")
    with pytest.raises(DataError, match='2 columns called "a"'):
        read("parquet", "a.parquet")
    assert read("parquet", "a.parquet", columns=["b"]) == {"b": [3]}


def test_names_that_start_with_an_underscore_are_passed_over():
    save("_in/d/part.parquet", {"n": [1]})
    state = parquet_loader("_in/d").state_dict()
    for number, name in enumerate(["_temporary/0/part", "_log/0", "_part"], 2):
        save(f"_in/d/{name}.parquet", {"n": [number]})
    assert read("parquet", "_in/d") == pq.read_table("_in/d").to_pydict() == {"n": [1]}
    assert parquet_loader("_in/d").state_dict() == state
    assert parquet_loader("_in/d").source.facts["files passed over"] == 3
    assert read("parquet", "_in/d/**/*.parquet") == {"n": [3, 4, 1]}
    assert read("parquet", ["_in/d/_temporary", "_in/d/_part.parquet"]) == {"n": [2, 4]}
    os.remove("_in/d/part.parquet")
    assert read("parquet", "_in/d") == {"n": [4]}
    os.remove("_in/d/_part.parquet")
    with pytest.raises(ConfigError, match="only in folders that start with _"):
        read("parquet", "_in/d")


def test_partition_keys_are_fields():
    table = {"n": [0, 1, 2], "year": [-1, 9, 10], "kind": ["1", "a/b c", None], "zip": ["007"] * 3}
    pq.write_to_dataset(pa.table(table), "run=1/d", ["year", "kind", "zip"])
    years = [f"run=1/d/year={year}" for year in table["year"]]
    for path in ("run=1/d", "run=1/d/year=*/**/*.parquet", years):
        assert read("parquet", path) == table
    assert list(read("parquet", "run=1/d/year=9")) == ["n", "kind", "zip"]
    assert read("parquet", "run=1/d", columns=["kind"], fill={"kind": ""})["kind"][2] == ""
    loader = parquet_loader("run=1/d", loader={"shuffle": True}, memory_mb=0)
    assert {batch["year"].dtype for batch in loader} == {torch.int64}
    check_source(loader.source)


def test_a_stored_column_wins_over_a_key_and_a_key_of_some_files_must_be_named():
    save("d/n=5/a.parquet", {"n": [0.5]})
    save("d/v=2/a.parquet", {"n": [1.5]})
    assert read("parquet", "d") == {"n": [0.5, 1.5]}
    assert read("parquet", "d", columns=["v"], fill={"v": 0}) == {"v": [0, 2]}


@pytest.fixture
def repeated_text():
    """One row group of 60 MB that takes a few KB in the file."""
    text = pa.DictionaryArray.from_arrays(np.zeros(60_000, np.int32), ["x" * 1000])
    save("s/a.parquet", {"text": text, "n": np.arange(60_000)}, store_schema=False)


@pytest.mark.parametrize("shuffle", [False, True])
def test_memory_mb_holds_for_text_that_repeats(repeated_text, shuffle, cache, decoded):
    before, most, seen = pa.total_allocated_bytes(), 0, []
    for batch in parquet_loader(loader={"batch_size": 1000, "shuffle": shuffle}, memory_mb=8):
        most = max(most, pa.total_allocated_bytes() - before)
        seen += batch["n"].tolist()
    assert sorted(seen) == list(range(60_000))
    assert most < 12e6
    assert len(decoded) <= 2
    assert bool(list(cache.glob("copies/*"))) == shuffle


@pytest.mark.parametrize("has_room", [True, False])
def test_a_token_budget_does_not_decode_row_groups_again_and_again(decoded, cache, has_room):
    rows = [[n] * (1 + n * 7 % 30) for n in range(400 if has_room else 100)]
    save("s/a.parquet", {"ids": rows}, row_group_size=20)
    loader = parquet_loader(transforms={"pad": {}}, loader={"max_tokens": 200}, memory_mb=0)
    if has_room:
        firsts = [ids[0] for ids in column(loader, "ids")]
        assert len(decoded) < 4 * 20
    else:
        write(cache / "copies", "a file in the folder's place")
        with pytest.warns(UserWarning, match="without a copy"):
            firsts = [ids[0] for ids in column(loader, "ids")]
    assert sorted(firsts) == list(range(len(rows)))


def test_epochs_in_order_make_no_copy(cache):
    save("s/a.parquet", {"n": range(200)}, row_group_size=20)
    loader = parquet_loader(loader={"batch_size": 10}, memory_mb=0)
    assert all(column(loader, "n") == list(range(200)) for _ in range(6))
    assert not list(cache.glob("copies/*"))


def test_a_copy_follows_the_types_of_the_other_files():
    shards(pa.nulls(2))
    assert_lists_in_every_batch([None, None])
    save("s/2.parquet", {"a": ["x"]})
    assert_lists_in_every_batch([None, None, "x"])


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_workers_go_on_from_a_half_read_row_group(repeated_text, mode):
    loader = parquet_loader(loader={"batch_size": 5000, "workers": 2, "mode": mode}, memory_mb=30)
    loader.source.read(np.arange(1))
    with loader:
        assert column(loader, "n") == list(range(60_000))


def test_no_file_stays_open(repeated_text):
    def open_files():
        gc.collect()
        return len(os.listdir("/dev/fd"))

    before, loader = open_files(), parquet_loader(memory_mb=0)
    assert next(iter(loader))["n"][0] == 0
    assert open_files() > before
    loader.close()
    assert open_files() <= before
    assert loader.source.read(np.array([9000]))["n"] == [9000]
    del loader
    assert open_files() <= before


@pytest.mark.parametrize("memory_mb", [256, 1e-6])
def test_columns_of_files_come_whole_in_any_order(memory_mb, capsys):
    data = [bytes([n]) * n for n in range(9)]
    files = [{"bytes": each, "path": f"{len(each)}.png"} for each in data]
    table = pa.table({"n": range(9), "data": data, "file": files, "gaps": [None, *files[1:]]})
    pq.write_table(table, "a.parquet", row_group_size=2)
    got = read("parquet", "a.parquet", {"shuffle": True}, memory_mb=memory_mb)
    assert got == table.take(got["n"]).to_pydict()
    assert "decode: {image: {from: file}}" in capsys.readouterr().err


def test_a_key_that_some_folders_lack_and_a_delta_log_are_told(capsys):
    for folder in ("p/year=2024", "p/rest"):
        os.makedirs(folder)
        pq.write_table(pa.table({"n": [1]}), f"{folder}/part-0.parquet")
    write("p/_delta_log/00.json", "{}")
    assert read("parquet", "p") == {"n": [1, 1]}
    said = capsys.readouterr().err
    assert 'the key "year"' in said
    assert "Delta table" in said
    got = read("parquet", "p/**/part-*.parquet", columns={"year": "y"}, fill={"year": 0})
    assert got == {"y": [0, 2024]}
    assert not capsys.readouterr().err


def test_files_that_disagree_on_their_class_names_are_refused():
    for names in ("ab", "ba"):
        features = {"y": {"_type": "ClassLabel", "names": list(names)}}
        noted = {"huggingface": json.dumps({"info": {"features": features}})}
        pq.write_table(pa.table({"y": [0]}, metadata=noted), f"{names}.parquet")
    assert loader_of({"type": "parquet", "path": "."}).classes is None
    with pytest.raises(DataError, match="different class names"):
        loader_of({"type": "parquet", "path": ".", "read_classes": True})


def test_a_list_of_structs_with_a_member_that_is_always_null():
    messages = [{"content": "a", "name": None}, {"content": "b", "name": None}]
    pq.write_table(pa.table({"messages": [messages]}), "a.parquet")
    assert column(loader_of({"type": "parquet", "path": "a.parquet"}), "messages") == [messages]
