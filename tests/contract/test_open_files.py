"""What a loader keeps open: little while it runs, and nothing once it is closed."""

import gc
import gzip
import os
import resource
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

import numpy as np
import psutil
import pytest

from pipelines import Context, DataError
from pipelines.components import registry
from pipelines.storage.cache import indexes
from tests.helpers import assert_same_batches, loader_of, write
from tests.support.every_format import FORMATS, write_every_format

pytestmark = pytest.mark.skipif(not os.path.exists("/proc/self/maps"), reason="needs Linux")

SOURCES = {kind: {"type": kind, "path": path} for kind, path in FORMATS.items()} | {
    "images": {"type": "images", "path": "0/0.png"},
    "npz": {"type": "npy", "path": "b.npz"},
    "unpacked": {"type": "tsv", "path": "b.tsv.gz"},
    "mapped parquet": {"type": "parquet", "path": "a.parquet", "memory_mb": 0},
    "parallel": {"type": "text", "fields": {"one": "a.txt", "other": "a.txt"}},
    "mix": {"type": "mix", "sources": {name: {"type": "npy", "path": "a.npy"} for name in "ab"}},
}


def held(*folders):
    process = psutil.Process()
    paths = [file.path for file in process.open_files()]
    paths += [line.split(None, 5)[-1] for line in Path("/proc/self/maps").read_text().splitlines()]
    return [path for path in paths if path.startswith(tuple(map(str, folders)))]


@pytest.fixture
def no_garbage_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.usefixtures("no_garbage_collection")
@pytest.mark.parametrize("name", SOURCES)
def test_a_closed_loader_holds_no_file_and_can_run_again(name, tmp_path, cache, monkeypatch):
    monkeypatch.setattr(indexes, "MAPPED_FROM_BYTES", 0)
    write_every_format()
    write("b.tsv.gz", gzip.compress(Path("a.tsv").read_bytes()))
    np.savez_compressed("b.npz", x=np.arange(9))
    for transforms in (None, {"cache": {}}):
        loader, passes = loader_of(SOURCES[name], transforms, shuffle=True, batch_size=7), []
        for _ in range(3):
            loader.set_epoch(0)
            passes.append(list(loader))
            loader.close()
            assert held(tmp_path, cache) == []
        assert_same_batches(passes[2], passes[0])


def test_files_may_be_released_while_threads_read_them():
    for number in range(9):
        write(f"{number}.npy", np.full((50, 256), number))
    with loader_of({"type": "npy", "path": "."}, mode="thread", workers=3, batch_size=5) as loader:
        for step, batch in enumerate(loader):
            loader.source.release_files()
            assert (batch["data"] == step // 10).all()


@contextmanager
def room_for(descriptors):
    before = resource.getrlimit(resource.RLIMIT_NOFILE)
    highest = max(map(int, os.listdir("/proc/self/fd")))
    resource.setrlimit(resource.RLIMIT_NOFILE, (highest + 20, before[1]))
    with ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_NOFILE, before)
        taken = []
        with suppress(OSError):
            while True:
                taken.append(stack.enter_context(open(os.devnull)))
        for file in taken[:descriptors]:
            file.close()
        yield


def test_a_mix_may_have_more_sources_than_files_may_be_open(monkeypatch):
    monkeypatch.setattr(indexes, "MAPPED_FROM_BYTES", 0)
    sources = {f"s{n}": {"type": "text", "path": write(f"{n}.txt", f"{n}")} for n in range(30)}
    list(loader_of(sources["s0"]))
    with room_for(10):
        (batch,) = loader_of({"type": "mix", "sources": sources})
    assert sorted(map(int, batch["text"])) == list(range(30))


@pytest.mark.parametrize("name", ["npy", "npz", "unpacked", "tar", "images"])
def test_running_out_of_descriptors_names_the_limit_and_no_file(name, cache):
    write_every_format()
    write("b.tsv.gz", gzip.compress(Path("a.tsv").read_bytes()))
    np.savez_compressed("b.npz", x=np.arange(9))
    list(loader_of(SOURCES[name]))  # so that all is imported
    options = dict(SOURCES[name])
    make, messages = registry.SOURCES.factories[options.pop("type")], set()
    for room in range(5):
        with room_for(room):
            try:
                make(Context("train", cache / str(room), False), **options).read(np.arange(1))
            except DataError as error:
                messages.add(str(error))
    (message,) = messages
    assert "ulimit -n" in message
