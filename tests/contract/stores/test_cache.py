"""The cache of fetched bytes."""

import gzip
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from tests.contract.stores.test_requests import numbers_in, upload_rows
from tests.helpers import ROOT, write
from tests.support.stores import cached_bytes, remote

IN_BLOCKS = {"shuffle": True, "shuffle_block": "auto", "batch_size": 256}


@contextmanager
def meanwhile(action, pause=0.002):
    ended, results = threading.Event(), []

    def repeat():
        while not ended.wait(pause):
            results.append(action())

    (thread := threading.Thread(target=repeat)).start()
    try:
        yield results
    finally:
        ended.set()
        thread.join()


def size_when_still(cache):
    """A look at the folder takes time, in which one file may go and another come."""
    names = sorted(os.listdir(cache / "remote"))
    size = cached_bytes(cache)
    return size if sorted(os.listdir(cache / "remote")) == names else 0


def fetchers():
    own = Path(f"/proc/{os.getpid()}/task").glob("*/children")
    children = [int(pid) for path in own for pid in path.read_text().split()]
    return [
        pid for pid in children if b"pipelines-fetcher" in Path(f"/proc/{pid}/cmdline").read_bytes()
    ]


@pytest.mark.parametrize("order", [{"batch_size": 256}, IN_BLOCKS])
def test_ranks_stay_within_one_limit(s3, cache, order):
    source, _ = upload_rows(s3, rows=10_000)
    loaders = [
        remote(source, {"cache_gb": 0.01}, {"rank": r, "world_size": 2}, **order) for r in (0, 1)
    ]
    with meanwhile(lambda: size_when_still(cache)) as sizes, ThreadPoolExecutor(2) as pool:
        for _ in range(2):
            first, second = pool.map(numbers_in, loaders)
            assert sorted(first + second) == list(range(40_000))
    assert 5e6 < max(sizes) <= 10e6


def test_ranks_share_what_they_fetch(s3):
    source, size = upload_rows(s3)
    loaders = [remote(source, None, {"rank": r, "world_size": 3}, shuffle=True) for r in range(3)]
    s3.taken()
    with ThreadPoolExecutor(3) as pool:
        assert sorted(n for own in pool.map(numbers_in, loaders) for n in own) == list(
            range(24_000)
        )
    assert sum(s3.data_taken()) < 1.01 * size


def test_what_the_next_epoch_needs_first_is_kept(s3):
    """To evict the oldest would leave nothing for the next epoch."""
    source, size = upload_rows(s3, rows=20_000)
    with remote(source, {"cache_gb": size / 2e9}, batch_size=256) as loader:
        for epoch in range(3):
            s3.taken()
            assert numbers_in(loader) == list(range(80_000))
            # Half is usual. On a busy machine, what is fetched ahead displaces some more.
            assert sum(s3.data_taken()) < (0.8 if epoch else 1.02) * size


def test_other_data_goes_first_and_a_lower_limit_applies_at_once(s3, cache):
    source, size = upload_rows(s3)
    for half in ("01", "23", "23"):
        s3.taken()
        with remote(
            source | {"path": f"{source['path']}/[{half}].npy"}, {"cache_gb": size * 0.6e-9}
        ) as loader:
            assert len(numbers_in(loader)) == 12_000
    assert not s3.data_taken()
    with remote(source, {"cache_gb": 0.001}):
        assert cached_bytes(cache) <= 1e6


def test_with_no_cache_nothing_is_written(s3, cache):
    source, size = upload_rows(s3)
    with remote(source, {"cache_gb": 0}, **IN_BLOCKS) as loader:
        assert sorted(numbers_in(loader)) == list(range(24_000))
    assert not (cache / "remote").exists()
    assert sum(s3.data_taken()) < 1.2 * size


@pytest.mark.parametrize(("memory", "notices"), [(1 << 20, 1), (1 << 30, 0)])
def test_blocks_that_fit_neither_cache_nor_memory_are_told_of(
    cache, capfd, monkeypatch, memory, notices
):
    monkeypatch.setattr("pipelines.fetcher.schedule.MOST_BYTES_IN_MEMORY", memory)
    write("rows.npy", np.repeat(np.arange(1024), 1024).reshape(1024, 1024))
    source = {"type": "npy", "path": f"local://{Path.cwd()}/rows.npy"}  # fetched in this process
    with remote(source, {"cache_gb": 0}, **IN_BLOCKS) as loader:
        assert sorted(numbers_in(loader)) == list(range(1024))
    assert capfd.readouterr().err.count("Raise storage.cache_gb") == notices


@pytest.mark.parametrize("cache_gb", [0.01, "auto"])
@pytest.mark.parametrize("width", [256, 32_768])
def test_it_may_be_cleared_during_a_run(s3, cache, cache_gb, width):
    rows = 6000 * 256 // width
    source, _ = upload_rows(s3, rows=rows, width=width)
    with (
        remote(source, {"cache_gb": cache_gb}, batch_size=rows // 20) as loader,
        meanwhile(lambda: shutil.rmtree(cache / "remote", ignore_errors=True), 0.15),
    ):
        for _ in range(2):
            seen = []
            for batch in loader:
                seen += numbers_in([batch])
                time.sleep(0.01)
            assert seen == list(range(4 * rows))


def test_a_cache_that_cannot_be_written_is_done_without(s3, cache, capfd):
    source, _ = upload_rows(s3, rows=100)
    (cache / "remote").write_text("a file in its place")
    with remote(source) as loader:
        assert numbers_in(loader) == list(range(400))
    assert "nothing that is fetched is kept" in capfd.readouterr().err


def test_a_damaged_ledger_and_files_that_are_cut_short_cause_no_misread(s3, cache):
    source, _ = upload_rows(s3)
    for damage in ("*.npy", "ledger", None):
        with remote(source, batch_size=256) as loader:
            assert numbers_in(loader) == list(range(24_000))
        for path in (cache / "remote").glob(damage or "none"):
            path.write_bytes(b"\xff" * 5000)
    assert cached_bytes(cache) > 24e6


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")
def test_the_fetcher_is_replaced_if_it_dies_and_ends_with_the_loader(s3):
    source, _ = upload_rows(s3)
    others = set(fetchers())
    with remote(source, {"cache_gb": 0.005}, batch_size=256) as loader:
        seen = numbers_in([next(batches := iter(loader))])
        (own,) = set(fetchers()) - others
        os.kill(own, signal.SIGKILL)
        assert seen + numbers_in(batches) == list(range(24_000))
    assert set(fetchers()) <= others


@pytest.mark.skipif(sys.platform != "linux", reason="finds processes in /proc")
def test_it_survives_kills(s3, cache):
    source, _ = upload_rows(s3, rows=10_000)
    script = f"""
import os, signal, threading
from tests.contract.stores.test_cache import fetchers, remote

for pause in (0.01, 0.04, 0.06, 0.09, 0.15, 0.3):
    loader = remote({source}, {{"cache_gb": 0.01}}, batch_size=256)
    kill = lambda: [os.kill(pid, signal.SIGKILL) for pid in fetchers()]
    threading.Timer(pause, kill).start()
    assert sum(len(batch["data"]) for batch in loader) == 40_000
next(iter(loader))
print(*fetchers(), flush=True)
os.kill(os.getpid(), signal.SIGKILL)
"""
    killed = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True
    )
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    for pid in killed.stdout.split():  # they held its standard error, which has been closed
        status = Path(f"/proc/{pid}/cmdline")
        assert not status.exists() or not status.read_bytes()
    assert cached_bytes(cache) <= 10e6
    with remote(source, {"cache_gb": 0.01}, **IN_BLOCKS) as loader:
        assert sorted(numbers_in(loader)) == list(range(40_000))
    assert 5e6 < cached_bytes(cache) <= 10e6


@pytest.mark.parametrize("when", ["before the pass", "during the pass"])
def test_data_that_fits_is_fetched_in_large_requests_again_after_a_clearing(s3, cache, when):
    source, _ = upload_rows(s3)
    with remote(source, shuffle=True, batch_size=8) as loader:
        list(loader)
        batches = iter(loader)
        if when == "during the pass":
            next(batches)
        shutil.rmtree(cache / "remote")
        time.sleep(1.1)
        s3.taken()
        assert len(numbers_in(batches)) >= 24_000 - 8
    assert len(s3.data_taken()) < 60


def test_unpacked_copies_beyond_the_limit_are_told_of(s3, capfd):
    for number in range(4):
        write(f"t/{number}.jsonl.gz", gzip.compress(b'{"n": 1}\n' * 100_000))
    source = {"type": "jsonl", "path": f"{s3.upload()}/t"}
    remote(source, {"cache_gb": 0.001}).close()
    assert capfd.readouterr().err.count("unpacked to about 0.0036 GB on this disk") == 1
    remote(source).close()
    assert not capfd.readouterr().err
