import gc
import itertools

import numpy as np

from pipelines.system import address_space
from tests.helpers import column, loader_of, write


def test_mappings_return_to_the_budget_when_their_source_is_dropped():
    gc.collect()
    before = address_space.BUDGET.mappings
    loader = loader_of({"type": "npy", "path": write("a.npy", np.arange(5))})
    batches = list(loader)
    assert before - 1 == address_space.BUDGET.mappings
    del loader
    gc.collect()
    assert before == address_space.BUDGET.mappings
    assert column(batches, "data") == [0, 1, 2, 3, 4]


def test_a_file_that_cannot_be_mapped_is_read_instead(monkeypatch):
    for number in range(4):
        write(f"{number}.npy", np.full(3, number))
    attempts, real = itertools.count(), address_space._mmap
    refusing = lambda *arguments: -1 if next(attempts) == 2 else real(*arguments)  # noqa: E731
    monkeypatch.setattr(address_space, "_mmap", refusing)
    assert column(loader_of({"type": "npy", "path": "."}), "data") == sorted([0, 1, 2, 3] * 3)
    assert next(attempts) == 3
