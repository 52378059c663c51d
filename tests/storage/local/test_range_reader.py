import os

import numpy as np
import pytest

from pipelines.storage.file_set import FileSet
from pipelines.storage.local.range_reader import joined_ranges
from pipelines.system import address_space, descriptors
from tests.helpers import loader_of, write
from tests.support.stores import new_store


@pytest.mark.parametrize("offset", [-1, 7, 2**40])
def test_a_gather_outside_its_file_is_refused(offset):
    reader = FileSet(new_store(), [write("a", bytes(10))]).reader
    with pytest.raises(IndexError):
        reader.gather_rows(np.array([0]), np.array([offset]), 4)


def test_neighbouring_spans_are_announced_as_one():
    spans = np.array([[1, 0, 10], [0, 90_000, 90_010], [0, 20, 30], [0, 0, 20], [2, 5, 5]])
    assert joined_ranges(*spans.T).tolist() == [[0, 0, 30], [0, 90_000, 90_010], [1, 0, 10]]


@pytest.mark.skipif(not os.path.exists("/proc/self/smaps"), reason="needs Linux")
@pytest.mark.parametrize(
    ("options", "random"),
    [({}, False), ({"shuffle": True}, True), ({"shuffle": True, "shuffle_block": 4}, False)],
)
def test_files_are_mapped_for_random_access_only_under_a_full_shuffle(options, random):
    path = os.path.abspath(write("a.npy", np.arange(64)))
    loader = loader_of({"type": "npy", "path": path}, **options)
    list(loader)
    with open("/proc/self/smaps") as file:
        flags = file.read().partition(path)[2].partition("VmFlags:")[2].partition("\n")[0]
    assert ("rr" in flags.split()) == random
    assert flags


def test_reads_that_stop_short_are_carried_on(monkeypatch):
    read_at, read_into = descriptors.read_at, descriptors.read_into
    monkeypatch.setattr(descriptors, "read_at", lambda file, n, at: read_at(file, min(n, 2), at))
    monkeypatch.setattr(
        descriptors, "read_into", lambda file, out, at: read_into(file, [out[0][:2]], at)
    )
    monkeypatch.setattr(address_space.BUDGET, "mappings", 0)
    monkeypatch.setattr(address_space.BUDGET, "copied_bytes", 0)
    reader = FileSet(new_store(), [write("a", "abcdefgh"), write("b", "ABCDEFGH")]).reader
    numbers, starts = np.array([1, 0, 1]), np.array([3, 1, 0])
    assert reader.read(0, 3, 99) == b"defgh"
    assert reader.read_array(1, 1, 5).tobytes() == b"BCDEF"
    assert reader.gather(numbers, starts, starts + 5) == [b"DEFGH", b"bcdef", b"ABCDE"]
    assert reader.gather_rows(numbers, starts, 5).tobytes() == b"DEFGHbcdefABCDE"
