import multiprocessing
from multiprocessing import reduction

import numpy as np
import pytest
import torch

import pipelines
from pipelines.system import shared_memory
from tests.helpers import loader_of, write


def test_a_forked_child_keeps_its_batch_intact():
    rows = np.arange(20, dtype=np.int32)[:, None].repeat(2**16, axis=1)
    fork = multiprocessing.get_context("fork")
    done, seen = fork.Event(), fork.Value("i", -1)

    def look(array):
        done.wait()
        seen.value = array.max()

    with loader_of(
        {"type": "npy", "path": write("a.npy", rows)}, batch_size=1, workers=1, mode="process"
    ) as loader:
        batches = iter(loader)
        child = fork.Process(target=look, args=(next(batches)["data"].numpy(),))
        child.start()
        assert sum(1 for _ in batches) == 19
    done.set()
    child.join()
    assert seen.value == 0


@pytest.mark.parametrize("system", ["no shared memory", "no room", "macOS"])
def test_large_batches_arrive_whole_and_writable_on_any_system(system, monkeypatch):
    if system == "no shared memory":
        monkeypatch.setattr(shared_memory, "CAN_SHARE_MEMORY", False)
    elif system == "no room":
        monkeypatch.setattr(shared_memory, "new_memory", lambda: open("/dev/full", "wb"))  # noqa: SIM115
    else:
        monkeypatch.delattr("os.memfd_create")
        monkeypatch.setattr(reduction, "ACKNOWLEDGE", True)
    rows = np.arange(40 * 50_000, dtype=np.int32).reshape(40, -1)
    source = {"type": "npy", "path": write("a.npy", rows)}
    with loader_of(source, batch_size=2, workers=2, mode="process") as loader:
        assert np.array_equal(torch.cat([batch["data"].add_(1) for batch in loader]), rows + 1)


def odd_tensors():
    dtypes = (torch.uint16, torch.uint64, torch.float8_e4m3fn)
    return [torch.arange(size).to(dtype)[1:] for dtype in dtypes for size in (1, 4, 10**5)]


def test_tensors_of_every_type_go_to_workers_and_come_back():
    config = {"loader": {"workers": 1, "mode": "process", "batch_size": 99}}
    (batch,) = pipelines.build(config, source=lambda: iter(odd_tensors()), collate=list)
    for got, expected in zip(batch, odd_tensors(), strict=True):
        assert got.dtype == expected.dtype
        assert torch.equal(got.view(torch.uint8), expected.view(torch.uint8))
