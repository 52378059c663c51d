import os
import subprocess
import sys
from pathlib import Path

import pytest

from tests.helpers import column, loader_of, write


def test_eight_processes_that_start_at_once_build_an_index_once(cache):
    write("t.tsv", "a\n" + "x\n" * 10**6)
    script = """
import pathlib, sys
from pipelines import Context
from pipelines.components.registry import SOURCES
print(flush=True)
input()
print(len(SOURCES.factories["tsv"](Context("train", pathlib.Path(sys.argv[1]), True), "t.tsv")))
"""
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    processes = [subprocess.Popen([sys.executable, "-c", script, cache], **pipes) for _ in range(8)]
    for process in processes:
        process.stdout.readline()
    for process in processes:
        process.stdin.write(b"\n")
        process.stdin.flush()
    outputs = [process.communicate() for process in processes]
    assert [int(out) for out, _ in outputs] == [10**6] * 8
    assert sum(b"Indexing" in err for _, err in outputs) == 1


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
    write("t.tsv", "a\nx\nyy\n")
    os.utime("t.tsv", ns=(before.st_atime_ns, before.st_mtime_ns))
    while os.stat("t.tsv").st_ctime_ns == before.st_ctime_ns:  # until the system's clock has ticked
        os.utime("t.tsv", ns=(before.st_atime_ns, before.st_mtime_ns))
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
