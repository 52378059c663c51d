import gc
import multiprocessing
import os
import threading

import numpy as np
import pytest
import torch

import pipelines
from pipelines import DataError
from pipelines.workers import executor, merging, pace
from pipelines.workers.mode_choice import Choice
from tests.helpers import assert_same_batches, loader_of, numbers, values, write
from tests.support.faulty_sources import Faulty

MODES = ["thread", "process"]


@pytest.mark.parametrize("dataset", ["en_hi", "wiki_passages", "images"])
def test_any_workers_give_the_same_batches_in_two_epochs(dataset):
    def two_epochs(*arguments):
        small = ["transforms.random_crop.size=48"] * (dataset == "images")
        with pipelines.load(
            f"dataset={dataset}", "loader.batch_size=50", *small, *arguments
        ) as loader:
            return [*loader, *loader]

    inline = two_epochs("loader.workers=0")
    for mode, workers in (("thread", 1), ("thread", 5), ("process", 3), ("auto", 8)):
        assert_same_batches(inline, two_epochs(f"loader.mode={mode}", f"loader.workers={workers}"))


class Meeting:
    """Its reads finish only when `parties` of them run at once."""

    def __init__(self, parties):
        self.barrier = multiprocessing.Barrier(parties)

    def __len__(self):
        return 16

    def read(self, indices):
        self.barrier.wait(30)
        return {"value": indices}


@pytest.mark.parametrize("mode", ["auto", *MODES])
def test_eight_workers_wait_side_by_side(mode):
    with loader_of(Meeting(8), batch_size=1, workers=8, mode=mode) as loader:
        assert values(loader) == [[n] for n in range(16)]


@pytest.mark.parametrize("mode", MODES)
def test_batches_are_writable_and_hold_no_file(mode):
    rows = np.arange(40 * 50_000, dtype=np.int32).reshape(40, -1)
    source = {"type": "npy", "path": write("a.npy", rows)}
    gc.collect()
    open_before = len(os.listdir("/dev/fd"))
    with loader_of(source, batch_size=2, workers=2, mode=mode) as loader:
        batches = list(loader)
        for batch in batches:
            batch["data"] += 1
        assert np.array_equal(torch.cat([batch["data"] for batch in loader]), rows)
    del loader
    assert len(os.listdir("/dev/fd")) <= open_before
    assert np.array_equal(torch.cat([batch["data"] for batch in batches]), rows + 1)


def workers_alive():
    threads = {thread for thread in threading.enumerate() if thread.name.startswith("pipelines")}
    return threads | set(multiprocessing.active_children())


@pytest.mark.parametrize("mode", MODES)
def test_workers_start_late_last_across_epochs_and_stop_with_the_loader(mode):
    gc.collect()
    others = workers_alive()
    loader = numbers(100, workers=3, mode=mode)
    batches = iter(loader)
    assert workers_alive() == others
    next(batches)
    started = workers_alive()
    assert len(started - others) == 3
    list(loader)
    assert workers_alive() == started
    loader.close()
    assert workers_alive() == others
    assert len(list(loader)) == 4
    del loader, batches
    assert workers_alive() == others


@pytest.mark.parametrize("mode", MODES)
def test_a_pass_left_early_leaks_nothing_into_the_next(mode):
    inline, loader = numbers(500, shuffle=True), numbers(500, shuffle=True, workers=3, mode=mode)
    for each in (inline, loader):
        for _ in range(3):
            next(iter(each))
    assert values(loader) == values(inline)


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 3), ("process", 3)])
def test_an_error_comes_after_the_batches_before_it(mode, workers):
    loader = loader_of(Faulty(lambda: {}["x"]), batch_size=2, workers=workers, mode=mode)
    batches = iter(loader)
    assert values(next(batches) for _ in range(3)) == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(DataError, match=r"Faulty\.read failed on the samples 6, 7: KeyError"):
        next(batches)
    assert loader.state_dict()["done"] == 6


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_a_stuck_read_ends_at_the_timeout(mode, workers):
    release, others = threading.Event(), set(threading.enumerate())
    loader = loader_of(Faulty(release.wait), batch_size=10, workers=workers, mode=mode, timeout=0.2)
    with pytest.raises(DataError, match=r"Waited 0\.2 seconds for the samples 0, 1"):
        list(loader)
    release.set()
    for thread in set(threading.enumerate()) - others:
        thread.join()


def test_changing_workers_in_the_middle_of_a_pass_changes_no_batch(monkeypatch):
    ways = {
        "inline": Choice("thread", 3, ""),
        "thread": Choice("process", 2, ""),
        "process": Choice("inline", 0, ""),
    }
    monkeypatch.setattr(pace, "_WINDOW_SECONDS", 0)
    monkeypatch.setattr(executor, "reconsider", lambda now, *_: ways[now.mode])
    monkeypatch.setattr(merging, "_MOST_SAMPLES", 300)
    with pipelines.load("dataset=en_hi", "loader.batch_size=150") as loader:
        batches, modes = zip(
            *((batch, loader._executor.choice.mode) for batch in loader), strict=True
        )
    assert set(modes) == set(ways)
    assert_same_batches(
        batches, list(pipelines.load("dataset=en_hi", "loader.batch_size=150", "loader.workers=0"))
    )


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_workers_use_one_torch_thread_and_the_training_loop_keeps_its_own(mode):
    before = torch.get_num_threads()
    torch.set_num_threads(3)
    config = {"source": {"type": "synthetic", "size": 1}, "loader": {"mode": mode}}
    try:
        loader = pipelines.build(config, transforms=[lambda _: {"value": torch.get_num_threads()}])
        assert (values(loader), torch.get_num_threads()) == ([[1]], 3)
    finally:
        torch.set_num_threads(before)
