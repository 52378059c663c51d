"""Every source gives the same batches and states from a store whose files are on no disk."""

import gzip
import os
import shutil
from pathlib import Path

import fsspec
import numpy as np
import pytest

from pipelines.storage.remote.remote_store import RemoteStore
from tests.helpers import assert_same_batches, loader_of, noise, write
from tests.support.every_format import write_every_format


@pytest.fixture
def folder(monkeypatch):
    os.mkdir("data")
    with monkeypatch.context() as inside:
        inside.chdir("data")
        write_every_format()
        write("b.tsv.gz", gzip.compress(Path("a.tsv").read_bytes()))
        write("b.tgz", gzip.compress(Path("a.tar").read_bytes()))
        write("b.txt", Path("a.txt").read_text().encode("utf-16"))
        write("f.npy", np.asfortranarray(np.arange(120).reshape(60, 2)))
        np.savez("a.npz", x=np.arange(9))
        np.savez_compressed("b.npz", x=np.arange(9))
        for number in range(6):
            for split in ("train", "val"):
                write(f"pets/{split}/images/{number}.jpg", noise(9, 9, number))
                write(f"pets/{split}/masks/{number}.png", noise(9, 9, number)[..., 0])
            write(f"pets/train/labels/{number}.txt", "ab"[number % 2])
        write("pets/val/labels.csv", "file,label\n" + "".join(f"{n},c\n" for n in range(6)))
    return Path("data").absolute()


SOURCES = [
    ("npy", "*.npy", {}),
    ("npy", "a.npy", {"unit": "file"}),
    ("npy", "*.npz", {}),
    ("tsv", ".", {}),
    ("csv", "*.csv", {}),
    ("jsonl", ".", {}),
    ("text", "*.txt", {}),
    ("parquet", ".", {}),
    ("parquet", ".", {"memory_mb": 0}),
    ("hdf5", ".", {}),
    ("tar", ".", {}),
    ("images", "pets", {}),
    ("images", "[01]/*.png", {}),
]


@pytest.mark.parametrize(("kind", "path", "options"), SOURCES)
def test_a_source_reads_through_the_store_alone(kind, path, options, folder, cache, monkeypatch):
    def epoch(top):
        source = {"type": kind, "path": f"{top}/{path}", **options}
        transforms = {"scale": {"size": [4, 4]}, "cache": {}} if kind == "images" else None
        loader = loader_of(source, transforms, shuffle=True, batch_size=7)
        with loader:
            return list(loader), loader.state_dict(), loader.classes, loader.source.facts

    batches, *about = epoch(folder)
    fsspec.filesystem("memory").put(str(folder), f"/{folder.parent.name}", recursive=True)
    shutil.rmtree(folder)
    shutil.rmtree(cache)
    monkeypatch.setattr(
        RemoteStore, "local_paths", lambda _, urls, for_good: pytest.fail(f"{urls} went by path")
    )
    from_memory, *about_memory = epoch(f"memory://{folder.parent.name}")
    assert_same_batches(from_memory, batches)
    assert about_memory == about
