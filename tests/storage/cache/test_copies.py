import gzip
import lzma
import os
import pickle
import shutil
from pathlib import Path

import numpy as np
import pytest
import webdataset

from pipelines import DataError
from pipelines.storage.cache import copies, indexes
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.file_set import FileSet
from tests.helpers import assert_same_batches, column, loader_of, write
from tests.support.loaders import table
from tests.support.stores import new_store


def test_a_copy_is_made_again_when_it_or_its_original_changes(cache):
    for word in ("one", "two"):
        write("t.tsv.gz", gzip.compress(f"a\n{word}\n".encode()))
        assert column(table(), "a") == [word]
    (copy,) = [path for path in cache.glob("copies/*") if not path.suffix]
    copy.write_text("a\nbad\n")
    assert column(table(), "a") == ["two"]


def test_unpacking_stops_at_the_limit_and_before_the_disk_is_full(monkeypatch):
    write("t.tsv.gz", gzip.compress(b"a\n" * 10**6))
    with pytest.raises(DataError, match="max_unpacked_gb"):
        table(max_unpacked_gb=0.001)
    monkeypatch.setattr(copies, "KEPT_FREE_BYTES", 10**18)
    with pytest.raises(DataError, match=r"(?s)nearly full.*cache_dir"):
        table()


def packed(kind):
    if kind == "npy":
        np.savez_compressed("a.npz", x=np.arange(50))
        return "a.npz"
    if kind == "tar":
        with webdataset.TarWriter("a.tar.gz") as writer:
            for n in range(50):
                writer.write({"__key__": str(n), "cls": n})
        return "a.tar.gz"
    return write("a.gz", gzip.compress(b"".join(b"%d\n" % n for n in range(50))))


@pytest.mark.parametrize("kind", ["text", "tsv", "tar", "npy"])
def test_a_run_goes_on_when_the_cache_is_cleared(kind, cache, monkeypatch):
    monkeypatch.setattr(indexes, "MAPPED_FROM_BYTES", 0)
    source = {"type": kind, "path": packed(kind)}
    whole, cleared = (loader_of(source, shuffle=True, batch_size=7) for _ in range(2))
    expected, batches = [*whole, *whole], []
    for batch in cleared:
        batches.append(batch)
        shutil.rmtree(cache, ignore_errors=True)
    cleared.close()
    as_in_a_worker = pickle.loads(pickle.dumps(cleared.source))
    shutil.rmtree(cache, ignore_errors=True)
    assert_same_batches([*batches, *cleared], expected)
    shutil.rmtree(cache)
    assert repr(as_in_a_worker.read(np.arange(9))) == repr(whole.source.read(np.arange(9)))


def test_a_lost_copy_of_a_file_that_has_changed_names_that_file(cache):
    loader = table(write("t.tsv.gz", gzip.compress(b"a\none\n")))
    write("t.tsv.gz", gzip.compress(b"a\nanother\n"))
    assert column(table(), "a") == ["another"]
    with pytest.raises(DataError, match=r"t\.tsv\.gz has changed"):
        list(loader)


def test_a_copy_that_an_earlier_release_may_have_cut_short_is_not_used(cache):
    original = os.path.abspath(write("t.tsv.xz", lzma.compress(b"a\none\ntwo\n")))
    copy = write(entry_path(cache, "copies", "copy", ascii((original, "utf-8")).encode()), "a\n1\n")
    signatures = (FileSet(new_store(), [path]).signature for path in (original, copy))
    write(f"{copy}.receipt", " ".join(signatures))
    assert sorted(column(table(), "a")) == ["one", "two"]
    assert Path(copy).read_text() == "a\none\ntwo\n"


def test_runs_that_need_other_copies_under_one_name_each_read_their_own(cache):
    originals, made = FileSet(new_store(), [write("a", "?")]), []

    def reader_of(code):
        def make(out, check_room):
            made.append(out.write(code.encode()))

        copy = copies.CachedCopy(originals, 0, "kind", make, 1, cache, code)
        return copies.with_copies(originals, {0: copy}).reader

    readers = [reader_of("one"), reader_of("two")]
    assert [reader.read(0, 0, 3) for reader in readers * 3] == [b"one", b"two"] * 3
    assert len(made) == 3
