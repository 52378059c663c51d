import itertools
import pickle
import threading

import numpy as np
import pytest

from pipelines.workers import block_hints
from tests.helpers import column, loader_of

SIZE = 256 * 8 * 16
BLOCKS = {"shuffle": True, "shuffle_block": "auto", "batch_size": 256}


class Watched:
    """Its blocks have 16 samples."""

    work = "light"

    def __init__(self):
        self.facts, self.hints, self.unhinted = {"bytes": SIZE * 16_384}, [], 0

    def __len__(self):
        return SIZE

    def read_ahead(self, indices):
        self.hints.append(indices)

    def read(self, indices):
        self.unhinted += len(set(indices.tolist()) - set(np.concatenate(self.hints).tolist()))
        return {"n": indices}


@pytest.fixture
def cold(monkeypatch):
    monkeypatch.setattr(block_hints, "storage_reads", itertools.count().__next__)


@pytest.fixture
def at_once(monkeypatch):
    """Each hint is given before the loader goes on, so that their order can be looked at."""
    submit = block_hints.ThreadPool.submit
    monkeypatch.setattr(
        block_hints.ThreadPool, "submit", lambda pool, step: (submit(pool, step), pool.wait(None))
    )


@pytest.mark.usefixtures("cold", "at_once")
def test_each_block_is_hinted_at_once_and_before_its_rows_are_read():
    source = Watched()
    assert sorted(column(loader_of(source, **BLOCKS), "n")) == list(range(SIZE))
    assert source.unhinted == 0
    assert sorted(np.concatenate(source.hints).tolist()) == list(range(SIZE))
    assert all(len(hint) <= 16 * 16 for hint in source.hints)
    assert len(source.hints) < SIZE // 16 / 8


@pytest.mark.usefixtures("cold", "at_once")
def test_hints_stay_a_few_blocks_ahead_also_after_a_resume():
    source = Watched()
    loader = loader_of(source, **BLOCKS)
    loader.seek(0, 50)
    next(iter(loader))
    assert source.unhinted == 0
    assert 256 <= len(set(np.concatenate(source.hints) // 16)) <= 256 + 3 * 16 + 48


@pytest.mark.usefixtures("cold")
def test_the_thread_ends_with_a_pass_that_is_left_and_with_the_loader():
    before, loader = set(threading.enumerate()), loader_of(Watched(), **BLOCKS)
    loader.source.hints.append(np.arange(1))
    for _ in loader:
        assert set(threading.enumerate()) - before
        break
    assert set(threading.enumerate()) <= before
    batches = iter(loader)
    next(batches)
    assert pickle.dumps(loader)
    loader.close()
    assert set(threading.enumerate()) <= before


def test_data_in_memory_gets_no_hints_for_blocks(monkeypatch):
    monkeypatch.setattr(block_hints, "storage_reads", lambda: 0)
    source = Watched()
    list(loader_of(source, **BLOCKS))
    assert {len(hint) for hint in source.hints} == {256}


@pytest.mark.usefixtures("cold")
def test_a_source_that_declares_no_work_is_not_called_from_another_thread():
    source = Watched()
    source.work = None
    list(loader_of(source, **BLOCKS))
    assert {len(hint) for hint in source.hints} == {256}
