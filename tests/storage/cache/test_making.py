import errno
import fcntl
import gzip
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import filelock
import numpy as np
import pytest

from pipelines.storage.cache import drafts, making
from pipelines.storage.cache.copies import CachedCopy
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index
from pipelines.storage.file_set import FileSet
from tests.helpers import column, write
from tests.support.loaders import table
from tests.support.stores import new_store

HALF = np.arange(1, 9999).tobytes()


def through_an_index(cache, fill):
    def build(out):
        fill(out)

    return cached_index(entry_path(cache, "index", "a", b""), "", build).values.tobytes()


def through_a_copy(cache, fill):
    copy = CachedCopy(FileSet(new_store(), ["a"]), 0, "", lambda out, _: fill(out), 1, cache)
    return Path(copy.provide().path).read_bytes()


@pytest.mark.parametrize("made", [through_an_index, through_a_copy])
def test_two_makers_with_no_lock_between_them_both_get_the_whole(made, cache, monkeypatch):
    monkeypatch.setattr(fcntl, "flock", lambda *_: None)
    write("a", "?")
    first_is_half_way, second_has_begun, first_is_done = (threading.Event() for _ in range(3))

    def first(out):
        out.write(HALF)
        out.flush()
        first_is_half_way.set()
        second_has_begun.wait(60)
        out.write(HALF)

    def second(out):
        second_has_begun.set()
        first_is_done.wait(60)
        out.write(HALF * 2)

    with ThreadPoolExecutor(1) as pool:
        later = pool.submit(lambda: first_is_half_way.wait(60) and made(cache, second))
        earlier = made(cache, first)
        first_is_done.set()
        assert earlier == later.result() == HALF * 2
    assert not list(cache.rglob("*.partial"))


@pytest.mark.filterwarnings("ignore:flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK])
def test_a_file_system_that_refuses_locks_still_has_a_cache(code, cache, monkeypatch, capsys):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(fcntl, "flock", refuse)
    write("t.tsv.gz", gzip.compress(b"a\nx\n"))
    for first_time in (True, False):
        assert column(table(), "a") == ["x"]
        assert ("Indexing" in capsys.readouterr().err) == first_time


def test_any_rank_tells_what_it_waits_for_and_outlasts_a_stalled_maker(cache, monkeypatch, capsys):
    monkeypatch.setenv("RANK", "1")
    monkeypatch.setenv("WORLD_SIZE", "2")
    monkeypatch.setattr(making, "_POLL_SECONDS", 0)
    monkeypatch.setattr(making, "_SILENT_SECONDS", 0)
    monkeypatch.setattr(drafts, "STALLED_SECONDS", 0)
    entry = entry_path(cache, "index", "a", b"")
    write(f"{entry}.partial/draft", "half")
    with filelock.FileLock(f"{entry}.lock"):
        assert through_an_index(cache, lambda out: out.write(HALF)) == HALF
    told = capsys.readouterr().err
    assert f"Waiting for another process to finish {entry}" in told
    assert "has made no progress" in told
    assert not list(cache.rglob("*.partial"))


def test_a_maker_that_computes_shows_progress_without_writing(cache, monkeypatch):
    monkeypatch.setattr(drafts, "_BEAT_SECONDS", 0.001)
    entry = entry_path(cache, "index", "a", b"")
    with drafts.new_draft(entry) as draft:
        os.utime(draft.parent, (1, 1))
        while drafts.last_progress(entry) == 1:
            pass
        assert drafts.last_progress(entry) > 1


def test_drafts_that_were_abandoned_are_removed_and_fresh_ones_stay(cache):
    old, fresh = (entry_path(cache, "index", kind, b"") for kind in ("old", "fresh"))
    for entry in (old, fresh):
        write(f"{entry}.partial/draft", "half")
    mine = write(cache / "index/mine.partial", "")
    for path in (f"{old}.partial", mine):
        os.utime(path, (1, 1))
    through_an_index(cache, lambda out: out.write(HALF))
    assert set(map(str, cache.rglob("*.partial"))) == {f"{fresh}.partial", mine}
