"""What is left after things go wrong, and the limits that stop hostile files early."""

import os
import signal
import struct
import subprocess
import sys
import time
import traceback
import zlib

import numpy as np
import pytest
from helpers import column, loader_of, noise, write

from pipelines import DataError

TRAINING = """
import multiprocessing, sys, time, pipelines
for batch in pipelines.load("dataset=images", "loader.mode=" + sys.argv[1], "loader.workers=3"):
    print(*[worker.pid for worker in multiprocessing.active_children()], flush=True)
    sys.stdin.read()  # until the test has looked at the workers
    if sys.argv[2] == "break":
        break
    time.sleep(60) if sys.argv[2].startswith("SIG") else 1 / 0
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("mode", "ending", "code"),
    [
        ("process", "break", 0),
        ("process", "raise", 1),
        ("process", "SIGKILL", -9),
        ("process", "SIGINT", -2),
        ("thread", "break", 0),
        ("thread", "raise", 1),
    ],
)
def test_however_training_ends_nothing_is_left(mode, ending, code, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", TRAINING, mode, ending],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        workers = process.stdout.readline().decode().split()
        assert len(workers) == (3 if mode == "process" else 0)
        for pid in workers if sys.platform == "linux" else ():
            with open(f"/proc/{pid}/maps") as maps:
                assert all("(deleted)" in line for line in maps if "/dev/shm" in line)
        process.stdin.close()
        if ending.startswith("SIG"):
            process.send_signal(getattr(signal, ending))
        assert process.wait(60) == code
    while any(map(is_running, workers)):
        time.sleep(0.05)
    assert not os.listdir(tmp_path)


def test_eight_processes_that_start_at_once_build_an_index_once(cache):
    write("t.tsv", "a\n" + "x\n" * 10**6)
    script = """
import pathlib, sys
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


def test_a_table_that_is_cut_while_it_is_read_is_named():
    write("t.tsv", "a\n" + "word\n" * 100)
    batches = iter(loader_of({"type": "tsv", "path": "t.tsv"}, shuffle=True))
    next(batches)
    os.truncate("t.tsv", 10)
    with pytest.raises(DataError, match=r"t\.tsv has changed"):
        next(batches)


def test_links_that_lead_back_add_no_picture_and_no_class():
    for path in ("d/train/cat/1.png", "elsewhere/2.png", "d/test/cat/3.png"):
        write(path, noise(2, 2))
    links = {"dog": "../../elsewhere", "again": ".", "kitten": "cat", "cat/up": "../.."}
    for link, target in links.items():
        os.symlink(target, f"d/train/{link}")
    loader = loader_of({"type": "images", "path": "d"})
    assert (loader.classes, column(loader, "label")) == (["cat", "dog"], [0, 1])


def png_claiming(side):
    def chunk(kind, body):
        return (
            struct.pack(">I", len(body)) + kind + body + struct.pack(">I", zlib.crc32(kind + body))
        )

    header = struct.pack(">IIBBBBB", side, side, 8, 2, 0, 0, 0)
    return b"\x89PNG\r\n\x1a\n" + chunk(b"IHDR", header) + chunk(b"IDAT", zlib.compress(b"\0"))


def test_a_picture_that_claims_too_many_pixels_is_refused_undecoded():
    with open(write("a.jpg", noise(8, 8)), "r+b") as file:
        file.seek(file.read().index(b"\xff\xc0") + 5)
        file.write(struct.pack(">HH", 60_000, 60_000))
    write("b.png", png_claiming(60_000))
    for path, options in (
        ("a.jpg", {}),
        ("b.png", {}),
        (write("c.bmp", noise(8, 8)), {"max_pixels": 63}),
    ):
        with pytest.raises(DataError, match=rf"(?s){path}.*max_pixels"):
            list(loader_of({"type": "images", "path": path, **options}))


def test_a_header_or_a_row_beyond_its_limit_is_refused():
    write("a.npy", b"\x93NUMPY\2\0" + struct.pack("<I", 2**31) + bytes(100))
    with pytest.raises(DataError, match="max_header_bytes"):
        loader_of({"type": "npy", "path": "a.npy"})
    with pytest.raises(DataError, match="max_header_bytes"):
        loader_of({"type": "npy", "path": write("b.npy", np.arange(3)), "max_header_bytes": 64})
    os.truncate(write("t.tsv", "a\tb\n1\t"), 10**10)
    with pytest.raises(DataError, match="max_row_bytes"):
        loader_of({"type": "tsv", "path": "t.tsv", "max_row_bytes": 2**20})


def test_control_codes_in_data_and_names_do_not_reach_a_traceback():
    source = {
        "type": "tsv",
        "path": write("\x1b[2J.tsv", "a\n\x1b]0;x\x07\n"),
        "types": {"a": "int"},
    }
    with pytest.raises(DataError) as raised:
        list(loader_of(source))
    shown = "".join(traceback.format_exception(raised.value))
    assert r"\x1b[2J.tsv, line 2" in shown
    assert not {"\x1b", "\x07"} & set(shown)
