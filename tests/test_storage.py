import gc
import itertools
import os
import threading
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import column, loader_of, write

from pipelines import ConfigError
from pipelines.storage.file_set import Files, for_each_file
from pipelines.storage.listing import list_files
from pipelines.storage.local.range_reader import RowReader
from pipelines.system import address_space


def listed(patterns, **options):
    listing = list_files(patterns, (".npy",), option="source.path", progress=False, **options)
    return [os.path.relpath(path) for path in listing.paths]


def touch(*names):
    for name in names:
        write(name, b"")


def test_a_folder_is_listed_in_natural_order_without_hidden_or_other_files():
    touch("d/10.npy", "d/2.npy", "d/2/1.NPY", "d/.h.npy", "d/.git/1.npy", "d/__MACOSX/1.npy", "d/x")
    assert listed("d") == ["d/2/1.NPY", "d/2.npy", "d/10.npy"]


@pytest.mark.parametrize(
    ("pattern", "expected"),
    [
        ("*/a?.npy", ["x/a1.npy", "y/a2.npy"]),
        ("**/a*.npy", ["a0.npy", "x/a1.npy", "x/z/a3.npy", "y/a2.npy"]),
        ("x/**", ["x/a1.npy", "x/z/a3.npy"]),
        ("*/z/*", ["x/z/a3.npy"]),
        ("[!x]/a[0-5].npy", ["y/a2.npy"]),
        (["y", "a0.npy"], ["y/a2.npy", "a0.npy"]),
    ],
)
def test_globs_and_lists(pattern, expected):
    touch("a0.npy", "x/a1.npy", "y/a2.npy", "x/z/a3.npy")
    assert listed(pattern) == expected


def test_a_name_that_exists_is_no_glob():
    touch("run[1]/a.npy", "run1/b.npy")
    assert listed("run[1]") == listed("*.npy", root="run[1]") == ["run[1]/a.npy"]


def test_linked_folders_are_followed_and_loops_are_not():
    touch("real/a.npy", "d/b.npy")
    os.symlink("../real", "d/link")
    os.symlink(".", "d/self")
    assert listed("d") == ["d/b.npy", "d/link/a.npy"]


def test_a_file_listed_twice_is_refused():
    touch("a.npy")
    with pytest.raises(ConfigError, match=r"a\.npy twice"):
        listed(["a.npy", "*.npy"])


def test_a_path_that_matches_nothing_offers_the_nearest_name():
    touch("train/a.npy")
    with pytest.raises(ConfigError, match='Did you mean "train"'):
        listed("trian/*.npy")
    with pytest.raises(ConfigError, match="matches no file"):
        listed(["train", "missing.npy"])


def test_visits_that_wait_run_side_by_side_and_stay_in_order():
    def visit(number):
        time.sleep(0.0005)
        return number, threading.get_ident()

    numbers, threads = zip(*for_each_file(visit, 1000, "", False), strict=True)
    assert list(numbers) == list(range(1000))
    assert len(set(threads)) > 2


@pytest.mark.parametrize("offset", [-1, 7, 2**40])
def test_a_gather_outside_its_file_is_refused(offset):
    reader = RowReader(Files([write("a", bytes(10))]))
    with pytest.raises(IndexError):
        reader.gather(np.array([0]), np.array([offset]), 4)


def test_mappings_return_to_the_budget_when_their_source_is_dropped():
    gc.collect()
    before = address_space.BUDGET.mappings
    loader = loader_of({"type": "npy", "path": write("a.npy", np.arange(5))})
    batches = list(loader)
    assert before - 1 == address_space.BUDGET.mappings
    del loader
    gc.collect()
    assert before == address_space.BUDGET.mappings
    assert column(batches, "data") == [0, 1, 2, 3, 4]


def table():
    return loader_of({"type": "tsv", "path": "t.tsv"})


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped"])
def test_a_damaged_index_is_rebuilt(cache, damage):
    write("t.tsv", "a\nfirst\nsecond\n")
    table()
    (index,) = [path for path in (cache / "index").iterdir() if not path.suffix]
    data = index.read_bytes()
    index.write_bytes({"empty": b"", "cut": data[:-9], "flipped": b"\x03" + data[1:]}[damage])
    assert column(table(), "a") == ["first", "second"]


def test_an_edit_that_keeps_size_and_time_still_rebuilds_the_index():
    before = os.stat(write("t.tsv", "a\nxx\ny\n"))
    table()
    time.sleep(0.02)
    os.utime(write("t.tsv", "a\nx\nyy\n"), ns=(before.st_atime_ns, before.st_mtime_ns))
    assert column(table(), "a") == ["x", "yy"]


def test_an_unwritable_cache_gives_a_notice_and_still_works(monkeypatch, capsys):
    monkeypatch.setenv("PIPELINES_CACHE", write("a_file", b"") + "/cache")
    write("t.tsv", "a\nx\n")
    assert column(table(), "a") == ["x"]
    assert "cache_dir" in capsys.readouterr().err


def test_nothing_is_written_beside_the_data():
    write("t.tsv", "a\nx\n".encode("utf-16"))
    assert column(table(), "a") == ["x"]
    assert [path.name for path in Path().iterdir()] == ["t.tsv"]


def test_a_file_that_cannot_be_mapped_is_read_instead(monkeypatch):
    for number in range(4):
        write(f"{number}.npy", np.full(3, number))
    attempts, real = itertools.count(), address_space._libc.mmap
    refusing = lambda *arguments: -1 if next(attempts) == 2 else real(*arguments)  # noqa: E731
    monkeypatch.setattr(address_space._libc, "mmap", refusing)
    assert column(loader_of({"type": "npy", "path": "."}), "data") == sorted([0, 1, 2, 3] * 3)
    assert next(attempts) == 3
