import os
import shutil

import numpy as np
import pytest
import torch

import pipelines
from pipelines import ConfigError, DataError
from pipelines.system import address_space
from tests.helpers import ROOT, column, loader_of, python, succeeded, write

PAIRS = {"type": "npy", "fields": {"source": "source/*.pt.npy", "target": "target/*.pt.npy"}}


def npy(path, **options):
    return {"type": "npy", "path": path, **options}


def write_pairs(counts, width=4, root="."):
    start = 0
    for number, count in enumerate(counts):
        rows = np.arange(start, start + count, dtype=np.int32)[:, None].repeat(width, 1)
        write(f"{root}/source/{number}.pt.npy", rows)
        write(f"{root}/target/{number}.pt.npy", -rows)
        start += count
    return start


def test_pairs_line_up_in_natural_order_across_uneven_and_empty_files():
    total = write_pairs([3, 0, 5, 1, 0, 7, 2, 2, 9, 4, 6, 0])
    batches = list(loader_of(PAIRS, batch_size=8))
    assert column(batches, "source") == [[n] * 4 for n in range(total)]
    assert column(batches, "target") == [[-n] * 4 for n in range(total)]
    assert batches[0]["source"].dtype == torch.int32


@pytest.mark.parametrize("width", [1, 128, 10_000])
@pytest.mark.parametrize("budget", [0, 3, 1000])
@pytest.mark.parametrize("copied", [0, 4 << 20, 1 << 30])
def test_shuffled_rows_are_right_whether_mapped_copied_or_read(width, budget, copied, monkeypatch):
    monkeypatch.setattr(address_space.BUDGET, "copied_bytes", copied)
    monkeypatch.setattr(address_space.BUDGET, "mappings", budget)
    total = write_pairs([7, 11, 3, 9], width)
    batches = list(loader_of(PAIRS, batch_size=8, shuffle=True, with_index=True))
    indices = column(batches, "_index")
    assert sorted(indices) == list(range(total)) != indices
    assert column(batches, "source") == [[n] * width for n in indices]
    assert column(batches, "target") == [[-n] * width for n in indices]


def test_the_preset_reads_a_users_root_and_split(capsys):
    write_pairs([2, 3], root="en-hi/test")
    loader = pipelines.load("dataset=en_hi", "source.root=en-hi", "split=test")
    assert [row[0] for row in column(loader, "source")] == [0, 1, 2, 3, 4]
    shown = capsys.readouterr()
    assert "Listing" in shown.err
    assert "Indexing" in shown.err
    assert "sample data" not in shown.err
    assert shown.out == ""


def test_more_files_than_may_be_open_at_once():
    total = write_pairs([2] * 300)
    script = f"""
import resource, pipelines
resource.setrlimit(resource.RLIMIT_NOFILE, (64, 64))
loader = pipelines.build({{"source": {PAIRS}, "loader": {{"shuffle": True}}}})
print(sorted(n for batch in loader for n in batch["source"][:, 0].tolist()))"""
    assert succeeded(python("-c", script, env={"PYTHONPATH": str(ROOT)})).strip() == str(
        list(range(total))
    )


def test_huge_files_open_by_their_headers_alone():
    rows = 2**31 + 5
    for name in ("a", "b"):
        array = np.lib.format.open_memmap(f"{name}.npy", "w+", np.int64, (rows, 2))
        array[-1] = ord(name)
        del array
    source = loader_of(npy("*.npy")).source
    assert len(source) == 2 * rows
    assert source.read(np.array([2 * rows - 1, rows - 1, rows]))["data"][:, 0].tolist() == [
        98,
        97,
        0,
    ]


def test_a_file_can_be_one_sample_and_pad_joins_them():
    for number, length in enumerate([3, 1, 2]):
        write(f"{number}.npy", np.full((length, 2), number + 1, np.int16))
    write("3.npy", np.array([]))
    (batch,) = loader_of(npy(".", unit="file"), {"pad": {}})
    assert batch["data"].dtype == torch.int16
    assert batch["data"][:, :, 0].tolist() == [[1, 1, 1], [2, 0, 0], [3, 3, 0], [0, 0, 0]]
    assert batch["data_mask"].sum(1).tolist() == [3, 1, 2, 0]


def test_rows_of_different_lengths_need_pad():
    write("a.npy", np.ones((2, 3), np.int32))
    write("b.npy", np.full((2, 5), 2, np.int32))
    with pytest.raises(DataError, match=r"(?s)b\.npy, row 0.*\(5,\).*pad"):
        list(loader_of(npy(".")))
    (batch,) = loader_of(npy("."), {"pad": {"value": -1}}, shuffle=True, with_index=True)
    expected = [[1, 1, 1, -1, -1] if n < 2 else [2] * 5 for n in batch["_index"]]
    assert batch["data"].tolist() == expected
    assert torch.equal(batch["data_mask"], batch["data"] != -1)


@pytest.mark.parametrize("unit", ["row", "file"])
@pytest.mark.parametrize("order", ["C", "F"])
@pytest.mark.parametrize(
    "dtype", ["<i4", ">i2", ">f8", "<f2", "?", "<u2", "<u8", "<c8", "<U3", "S2"]
)
def test_every_layout_equals_np_load(dtype, order, unit):
    array = np.asarray(np.arange(60).reshape(5, 4, 3).astype(dtype), order=order)
    got = column(loader_of(npy(write("a.npy", array), unit=unit), batch_size=2), "data")
    assert got == (array.tolist() if unit == "row" else [array.tolist()])


def test_byte_orders_and_memory_orders_may_differ_between_files():
    rows = np.arange(24, dtype="<i4").reshape(3, 2, 4)
    write("0.npy", rows[0])
    write("1.npy", rows[1].astype(">i4"))
    write("2.npy", np.asfortranarray(rows[2]))
    (batch,) = loader_of(npy("."), shuffle=True, with_index=True)
    assert batch["data"].tolist() == rows.reshape(6, 4)[batch["_index"]].tolist()


def test_the_members_of_a_structured_array_become_fields():
    array = np.array([(1, [0.5, 2], "가"), (2, [1.5, 3], "b")], "u1,(2,)>f4,U2")
    (batch,) = loader_of(npy(write("a.npy", array)))
    assert batch["f0"].tolist() == [1, 2]
    assert batch["f1"].tolist() == [[0.5, 2], [1.5, 3]]
    assert batch["f2"] == ["가", "b"]


@pytest.mark.parametrize(
    "name", ["python3.npy", "win64python2.npy", "rel_breitwigner_pdf_sample_data_ROOT.npy"]
)
@pytest.mark.filterwarnings("ignore:Reading `.npy`")
def test_public_files_equal_np_load(public, name):
    path = public / "npy" / name
    assert column(loader_of(npy(path)), "data") == np.load(path).tolist()


def test_partners_may_have_other_names_when_paired_by_order():
    write("source/a.pt.npy", np.array([1]))
    write("target/b.pt.npy", np.array([2]))
    with pytest.raises(DataError, match=r"(?s)source/a\.pt\.npy has no partner.*pair_by=order"):
        loader_of(PAIRS)
    assert column(loader_of({**PAIRS, "pair_by": "order"}), "target") == [2]


def test_partners_in_one_folder_pair_on_what_the_wildcard_matched():
    for number in (1, 2, 10):
        write(f"part{number}.en.npy", np.array([number]))
        write(f"hi_{number}.npy", np.array([-number]))
    (batch,) = loader_of({"type": "npy", "fields": {"en": "part*.en.npy", "hi": "hi_*.npy"}})
    assert batch["en"].tolist() == [1, 2, 10] == (-batch["hi"]).tolist()


def truncate(path):
    os.truncate(path, os.path.getsize(path) - 1)


def append_array(path):
    with open(path, "ab") as file:
        np.save(file, np.zeros((2, 4), np.int32))


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (truncate, "cut short"),
        (append_array, "would be lost"),
        (lambda path: write(path, b""), "cut short"),
        (lambda path: write(path, b"id,text\n1,some words\n"), "not an npy file"),
        (lambda path: os.truncate(path, 40), "header"),
        (lambda path: write(path, np.zeros((3, 4), np.int32)), "has 3"),
        (lambda path: write(path, np.zeros((2, 4), np.float32)), "float32"),
        (
            lambda path: write(path, np.array([{}, []], object)),
            "Python objects(?s:.*)allow_pickle=true",
        ),
    ],
)
def test_a_broken_file_is_named_while_indexing(damage, message):
    write_pairs([2, 2, 2])
    damage("target/1.pt.npy")
    with pytest.raises(DataError, match=rf"target/1\.pt\.npy.*{message}"):
        loader_of(PAIRS)


def test_the_index_is_reused_until_a_file_changes(capsys):
    write_pairs([2, 2])
    for expected in (True, False):
        loader_of(PAIRS, progress="auto")
        assert ("Indexing" in capsys.readouterr().err) == expected
    write_pairs([2, 5])
    assert loader_of(PAIRS).num_samples == 7


def test_a_file_that_changes_or_vanishes_after_indexing_is_named():
    write_pairs([2, 2])
    loaders = [loader_of(PAIRS), loader_of(PAIRS)]
    write("source/1.pt.npy", np.zeros((1, 4), np.int32))
    with pytest.raises(DataError, match=r"1\.pt\.npy has changed"):
        list(loaders[0])
    shutil.rmtree("source")
    with pytest.raises(DataError, match=r"0\.pt\.npy cannot be read"):
        list(loaders[1])


def test_a_source_with_only_empty_files_is_an_error():
    write_pairs([0, 0])
    with pytest.raises(DataError, match="empty"):
        loader_of(PAIRS)


def test_path_and_fields_exclude_each_other():
    with pytest.raises(ConfigError, match="not both"):
        loader_of({**PAIRS, "path": "."})


@pytest.mark.parametrize("index", [-1, 4])
def test_a_sample_number_out_of_range_is_refused(index):
    write_pairs([2, 2])
    with pytest.raises(IndexError):
        loader_of(PAIRS).source.read(np.array([index]))


@pytest.mark.parametrize(
    ("workers", "kept"), [({}, True), ({"workers": 1, "mode": "process"}, False)]
)
def test_small_files_beyond_the_mappings_are_read_once_but_not_by_each_worker(
    workers, kept, monkeypatch
):
    monkeypatch.setattr(address_space.BUDGET, "mappings", 0)
    total, before = write_pairs([7, 11, 3]), address_space.BUDGET.copied_bytes
    with loader_of(PAIRS, shuffle=True, **workers) as loader:
        assert len(column(loader, "source")) == total
        shutil.rmtree("source")
        if kept:
            assert sorted(column(loader, "source")) == [[n] * 4 for n in range(total)]
            assert address_space.BUDGET.copied_bytes < before
        else:
            with pytest.raises(DataError, match="cannot be read"):
                list(loader)
    assert address_space.BUDGET.copied_bytes >= before
