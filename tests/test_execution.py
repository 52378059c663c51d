import gc
import multiprocessing
import os
import pickle
import random
import threading
from pathlib import Path

import numpy as np
import pytest
import torch
from helpers import (
    Arrays,
    assert_same_batches,
    loader_of,
    numbers,
    python,
    succeeded,
    values,
    write,
)
from test_plugins import SQUARES

import pipelines
from pipelines import DataError
from pipelines.core.work import Work
from pipelines.workers import mode_choice as choice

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


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_every_start_method_gives_the_inline_batches(method):
    write("squares.py", SQUARES)
    script = f"""
import multiprocessing, pickle, pipelines

JOBS = [
    "dataset=en_hi",
    "dataset=wiki_passages",
    "dataset=images transforms.random_crop.size=48 transforms.random_flip.before=to_tensor",
    "plugins=squares.py source=squares transforms=jitter",
]
if __name__ == "__main__":
    pipelines.load("dataset=en_hi")  # leaves the choice open
    multiprocessing.set_start_method("{method}")
    for number, job in enumerate(JOBS):
        ways = ["loader.workers=0", "loader.workers=2 loader.mode=process"]
        batches = [list(pipelines.load(*job.split(), *way.split())) for way in ways]
        with open(f"{{number}}.pickle", "wb") as file:
            pickle.dump(batches, file)
"""
    succeeded(python(write("main.py", script)))
    for number in range(4):
        assert_same_batches(*pickle.loads(Path(f"{number}.pickle").read_bytes()))


def test_a_spawning_script_without_a_main_guard_is_told_so():
    script = """
import multiprocessing, pipelines
multiprocessing.set_start_method("spawn", force=True)
list(pipelines.load("source=synthetic", "loader.mode=process", "loader.workers=1"))
"""
    assert "ConfigError: A worker process exited" in python(write("main.py", script)).stderr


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


def test_auto_chooses_from_what_components_declare(monkeypatch):
    monkeypatch.setattr(choice, "usable_cores", lambda: 4)
    chosen = {
        work: choice.choose(choice.WorkerSettings("auto", 8, "auto", None), work)[:2]
        for work in Work
    }
    assert chosen == {
        Work.LIGHT: ("inline", 0),
        Work.NATIVE: ("thread", 4),
        Work.WAITING: ("thread", 8),
        Work.UNKNOWN: ("process", 8),
    }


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


def test_a_step_too_large_for_a_socket_does_not_block():
    with numbers(10**6, batch_size=10**5, workers=2, prefetch=8, mode="process") as loader:
        assert torch.equal(torch.cat([batch["value"] for batch in loader]), torch.arange(10**6))


class Faulty:
    def __init__(self, fault):
        self.fault = fault

    def __len__(self):
        return 10

    def read(self, indices):
        if 6 in indices:
            self.fault()
        return {"value": indices}


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 3), ("process", 3)])
def test_an_error_comes_after_the_batches_before_it(mode, workers):
    loader = loader_of(Faulty(lambda: {}["x"]), batch_size=2, workers=workers, mode=mode)
    batches = iter(loader)
    assert values(next(batches) for _ in range(3)) == [[0, 1], [2, 3], [4, 5]]
    with pytest.raises(DataError, match=r"Faulty\.read failed on the samples 6, 7: KeyError"):
        next(batches)
    assert loader.state_dict()["done"] == 6


def test_a_killed_worker_is_replaced_and_its_batches_redone(capsys):
    def die_once():
        if not os.path.exists("died"):
            write("died", b"")
            os.kill(os.getpid(), 9)

    with loader_of(Faulty(die_once), batch_size=1, workers=2, mode="process") as loader:
        assert values(loader) == [[n] for n in range(10)]
    assert "killed by signal 9" in capsys.readouterr().err


def test_a_batch_that_kills_two_workers_is_named():
    loader = loader_of(Faulty(lambda: os._exit(3)), batch_size=2, workers=2, mode="process")
    with pytest.raises(DataError, match="code 3, again on the samples 6, 7"):
        list(loader)


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_a_stuck_read_ends_at_the_timeout(mode, workers):
    release, others = threading.Event(), set(threading.enumerate())
    loader = loader_of(Faulty(release.wait), batch_size=10, workers=workers, mode=mode, timeout=0.2)
    with pytest.raises(DataError, match=r"Waited 0\.2 seconds for the samples 0, 1"):
        list(loader)
    release.set()
    for thread in set(threading.enumerate()) - others:
        thread.join()


@pytest.mark.parametrize(("mode", "workers"), [("auto", 0), ("thread", 2), ("process", 2)])
def test_the_global_generators_are_left_alone(mode, workers):
    def states():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())
        )

    before = states()
    source = Arrays(image=[np.zeros((8, 8, 3), np.uint8)] * 9)
    list(loader_of(source, {"random_crop": {"size": 4}}, shuffle=True, workers=workers, mode=mode))
    assert states() == before


def test_a_loader_can_be_pickled_in_the_middle_of_a_pass():
    loader = pipelines.load("dataset=en_hi", "loader.mode=thread")
    next(iter(loader))
    copy = pickle.loads(pickle.dumps(loader))
    assert_same_batches(list(copy), list(loader))
