"""Every source gives the same batches and states from a store whose files are on no disk."""

import gzip
import io
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from pipelines import storage
from pipelines.storage.local.local_store import LocalStore
from pipelines.storage.versions import Stat
from tests.helpers import assert_same_batches, loader_of, noise, write
from tests.support.every_format import write_every_format


class MemoryStore:
    """Written against the interface alone, as one for a bucket would be."""

    def __init__(self, files):
        self.files = files
        self.folders = {str(folder) for path in files for folder in Path(path).parents}
        self.local = LocalStore()

    def absolute(self, path):
        return os.path.abspath(path)

    real_path = folder_id = absolute

    def kind(self, path):
        return "file" if path in self.files else "folder" if path in self.folders else None

    def list(self, folder):
        for path in {*self.files, *self.folders}:
            if os.path.dirname(path) == folder:
                yield SimpleNamespace(
                    name=os.path.basename(path),
                    is_dir=lambda path=path: path in self.folders,
                    is_symlink=lambda: False,
                )

    def stat(self, path):
        return Stat(len(self.files[path]), 1, 1) if path in self.files else self.local.stat(path)

    def open(self, path):
        return io.BytesIO(self.files[path]) if path in self.files else self.local.open(path)

    def read_files(self, paths, max_bytes):
        return (self.files[path] for path in paths)

    def read_range(self, path, start, length):
        return self.files[path][start : start + length]

    def reader(self, files, scattered):
        return MemoryReader(self, files.paths)

    def local_path(self, path):
        pytest.fail(f"{path} was asked for by path")


class MemoryReader:
    def __init__(self, store, paths):
        self.store, self.paths = store, paths

    def read(self, number, offset, length, verify=True):
        with self.store.open(self.paths[number]) as file:
            file.seek(offset)
            return file.read(length)

    def read_array(self, number, offset, length):
        return np.frombuffer(self.read(number, offset, length), np.uint8).copy()

    def gather(self, numbers, starts, stops):
        return list(map(self.read, numbers, starts, stops - starts))

    def gather_rows(self, numbers, offsets, length):
        return np.stack(
            [self.read_array(*row, length) for row in zip(numbers, offsets, strict=True)]
        )

    def row_table(self, offsets, counts, length):
        def take(numbers, rows):
            return self.gather_rows(numbers, offsets[numbers] + rows * length, length)

        return SimpleNamespace(take=take)

    def prefetch(self, numbers, starts, stops):
        pass

    def release_files(self):
        pass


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
    def epoch():
        source = {"type": kind, "path": str(folder / path), **options}
        transforms = {"scale": {"size": [4, 4]}, "cache": {}} if kind == "images" else None
        loader = loader_of(source, transforms, shuffle=True, batch_size=7)
        return list(loader), loader.state_dict(), loader.classes, loader.source.facts

    batches, *about = epoch()
    store = MemoryStore({str(each): each.read_bytes() for each in folder.rglob("*.*")})
    shutil.rmtree(folder)
    shutil.rmtree(cache)
    monkeypatch.setattr(storage, "LocalStore", lambda: store)
    from_memory, *about_memory = epoch()
    assert_same_batches(from_memory, batches)
    assert about_memory == about
