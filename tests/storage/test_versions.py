"""Files that change under a running loader, in every format."""

import gzip
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from pipelines import DataError
from pipelines.storage import file_set
from pipelines.storage.file_set import FileSet
from pipelines.storage.local import mappings
from tests.helpers import assert_same_batches, loader_of, write
from tests.support.every_format import FORMATS, write_every_format
from tests.support.stores import new_store


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    folder = tmp_path_factory.mktemp("formats")
    with pytest.MonkeyPatch.context() as inside:
        inside.chdir(folder)
        write_every_format()
    return folder


def loader_for(kind, written):
    shutil.copy(written / FORMATS[kind], ".")
    return loader_of({"type": kind, "path": FORMATS[kind]}, shuffle=True, batch_size=7)


def keeping_time(path, change):
    before = os.stat(path)
    change()
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    while os.stat(path).st_ctime_ns == before.st_ctime_ns:  # until the system's clock has ticked
        os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.parametrize("how", ["renamed", "overwritten"])
@pytest.mark.parametrize("kind", FORMATS)
def test_other_contents_under_the_old_size_and_time_are_refused(kind, how, written):
    state = loader_for(kind, written).state_dict()
    loader, path = loader_for(kind, written), FORMATS[kind]
    other = Path(path).read_bytes()[::-1]
    if how == "renamed":
        keeping_time(path, lambda: os.replace(write("new", other), path))
    else:
        keeping_time(path, lambda: write(path, other))
    assert loader.state_dict() == state
    with pytest.raises(DataError, match=rf"{path} has changed"):
        list(loader)


@pytest.mark.parametrize("kind", FORMATS)
def test_new_permissions_and_a_hard_link_change_nothing(kind, written):
    expected = list(loader_for(kind, written))
    loader, path = loader_for(kind, written), FORMATS[kind]
    keeping_time(path, lambda: (os.chmod(path, 0o400), os.link(path, "backup")))
    assert_same_batches(list(loader), expected)


def test_another_inode_number_alone_changes_nothing():
    store, path = new_store(), write("a", "abc")
    files = FileSet(store, [path], stats=[store.stat(path)._replace(identity=1)])
    files.require_unchanged(0)
    assert files.reader.read(0, 0, 3) == b"abc"


@pytest.mark.parametrize("cached_from", [0, 10**9])
@pytest.mark.parametrize("kind", ["npy", "text", "images"])
def test_a_state_names_the_data_that_the_loader_began_with(kind, cached_from, monkeypatch):
    monkeypatch.setattr(file_set, "_CACHED_FROM_BYTES", cached_from)
    write("d/a.npy", np.arange(9))
    write("d/a.txt.gz", gzip.compress(b"a\nb\n"))
    write("d/a.png", np.zeros((2, 2), np.uint8))
    first, second = (loader_of({"type": kind, "path": "d"}) for _ in range(2))
    state = first.state_dict()
    shutil.rmtree("d")
    assert second.state_dict() == state


@pytest.mark.parametrize(("order", "few_files"), [("C", 0), ("C", 1), ("F", 1)])
def test_a_mapped_file_that_is_cut_within_a_page_gives_no_zeros(order, few_files, monkeypatch):
    monkeypatch.setattr(mappings, "FEW_FILES", few_files)
    path = write("a.npy", np.arange(1, 401).reshape(200, 2).copy(order))
    batches = iter(loader_of({"type": "npy", "path": path}, batch_size=10))
    next(batches), next(batches), next(batches)  # as many as have been read
    os.truncate(path, 128 + 30 * 8)
    with pytest.raises(DataError, match=r"a\.npy has changed"):
        next(batches)
