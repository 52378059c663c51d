import itertools

import numpy as np
import pytest

from pipelines.storage.local import mappings, renewal
from pipelines.system import address_space, memory
from tests.helpers import column, loader_of, write

pytestmark = pytest.mark.skipif(memory.page_table_bytes() is None, reason="needs Linux")

BLOCKS = {"shuffle": True, "shuffle_block": "auto", "batch_size": 4, "timeout": 60}


@pytest.fixture
def beyond_memory(monkeypatch):
    """Eight files of rows that hold their numbers. Gives the arenas that are made for them."""
    for number in range(8):
        write(f"rows/{number}.npy", (np.arange(100) + 100 * number).repeat(64).reshape(100, 64))
    arenas = []
    monkeypatch.setattr(renewal, "machine_memory", lambda: 1000)
    monkeypatch.setattr(address_space.BUDGET, "bytes", 1000)
    monkeypatch.setattr(
        mappings, "Arena", lambda *given: arenas.append(given) or address_space.Arena(*given)
    )
    return arenas


def rows(**options):
    before = address_space.BUDGET.mappings
    with loader_of({"type": "npy", "path": "rows"}, **options) as loader:
        found = column(loader, "data")
        mapped = before - address_space.BUDGET.mappings
    assert sorted(found) == [[number] * 64 for number in range(800)]
    assert address_space.BUDGET.mappings >= before
    return mapped


def test_blocks_are_mapped_whatever_the_size_of_their_files(beyond_memory, monkeypatch):
    monkeypatch.setattr(renewal, "page_table_bytes", lambda: 0)
    assert rows(**BLOCKS) == 8
    assert len(beyond_memory) == 1


def test_a_full_shuffle_maps_no_more_than_memory_holds(beyond_memory):
    assert rows(shuffle=True) <= 0


@pytest.mark.parametrize("workers", [1, 3])
def test_the_mappings_end_as_their_page_tables_grow(beyond_memory, monkeypatch, workers):
    monkeypatch.setattr(renewal, "page_table_bytes", itertools.count(0, 9 << 20).__next__)
    rows(**BLOCKS, workers=workers, mode="thread")
    assert len(beyond_memory) >= 3


def test_later_files_are_mapped_once_the_first_have_spent_the_mappings(beyond_memory, monkeypatch):
    monkeypatch.setattr(address_space.BUDGET, "mappings", 1)
    rows(batch_size=2, timeout=60)
    assert len(beyond_memory) > 4


def test_page_tables_are_counted_in_bytes():
    assert 4096 <= memory.page_table_bytes() < memory.machine_memory()
    assert memory.page_table_bytes() % 4096 == 0
