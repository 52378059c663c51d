import itertools
import time

import pytest

from pipelines.core.work import Work
from pipelines.workers import mode_choice, pace, process_trial
from pipelines.workers.mode_choice import Choice
from pipelines.workers.pace import Pace
from pipelines.workers.process_trial import ProcessTrial
from tests.helpers import column, loader_of

THREADS = Choice("thread", 4, "")
QUEUEING = Pace(0.01, 0, 0, 0, process_cpu=0.018, sleeps=60)


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    for module in (mode_choice, process_trial):
        monkeypatch.setattr(module, "usable_cores", lambda: 4)
    monkeypatch.setattr(mode_choice, "start_method", lambda: "fork")


@pytest.mark.parametrize(
    ("now", "work", "changes"),
    [
        (THREADS, Work.NATIVE, {"sleeps": 10}),
        (THREADS, Work.NATIVE, {"reads_storage": True}),
        (THREADS, Work.NATIVE, {"process_cpu": 0.005}),
        (THREADS, Work.NATIVE, {"loading": 0.001, "training": 0.009}),
        (THREADS, Work.WAITING, {}),
        (Choice("thread", 1, ""), Work.NATIVE, {}),
        (Choice("thread", 8, ""), Work.NATIVE, {}),
        (Choice("inline", 0, ""), Work.NATIVE, {}),
    ],
)
def test_only_threads_that_queue_for_the_gil_are_left(now, work, changes):
    assert ProcessTrial().reconsider(THREADS, Work.NATIVE, QUEUEING)[:2] == ("process", 4)
    assert ProcessTrial().reconsider(now, work, QUEUEING._replace(**changes)) == now


def test_no_process_is_spawned_for_a_trial(monkeypatch):
    monkeypatch.setattr(mode_choice, "start_method", lambda: "spawn")
    assert ProcessTrial().reconsider(THREADS, Work.NATIVE, QUEUEING) == THREADS


def test_a_loop_that_slows_down_later_is_not_held_against_processes():
    trial = ProcessTrial()
    processes = trial.reconsider(THREADS, Work.NATIVE, QUEUEING)
    for seconds in (0.005, 0.005, 1, 1):
        assert trial.reconsider(processes, Work.NATIVE, Pace(0, 0, seconds, 0, 0)) == processes


class Steady:
    work = "native"

    def __init__(self):
        self.seconds = 0.04

    def __len__(self):
        return 400

    def read(self, indices):
        time.sleep(self.seconds)
        return {"n": indices}


@pytest.mark.parametrize(
    ("in_processes", "expected"),
    [(0.02, ["thread", "process"]), (0.08, ["thread", "process", "thread"])],
)
def test_processes_are_tried_once_and_no_sample_is_lost(
    virtual_time, monkeypatch, in_processes, expected
):
    monkeypatch.setattr(pace, "process_time", lambda: 3 * virtual_time.now)
    monkeypatch.setattr(pace, "sleeps", itertools.count(0, 10_000).__next__)
    monkeypatch.setattr(pace, "storage_reads", lambda: 0)
    loader, modes = loader_of(Steady(), workers=4, batch_size=1), []
    for _ in range(2):
        batches = []
        for batch in loader:
            batches.append(batch)
            modes.append(loader.stats()["mode"])
            loader.source.seconds = in_processes if modes[-1] == "process" else 0.04
        assert column(batches, "n") == list(range(400))
    assert [mode for mode, _ in itertools.groupby(modes)] == expected
