import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest
import torch

from pipelines import DataError
from pipelines.workers import process_handle, process_main, transport
from tests.helpers import column, loader_of, numbers


def freeze():
    os.kill(os.getpid(), signal.SIGSTOP)


def test_the_timeout_fires_when_a_frozen_worker_takes_no_more_steps():
    before = set(multiprocessing.active_children())
    batches = iter(numbers(10**9, batch_size=10**5, workers=1, mode="process", timeout=1))
    next(batches)
    (worker,) = set(multiprocessing.active_children()) - before
    os.kill(worker.pid, signal.SIGSTOP)
    with pytest.raises(DataError, match="Waited 1 seconds"):
        list(batches)
    assert not worker.is_alive()


def freeze_within_a_message(sender, parts):
    os.write(sender._connection.fileno(), (100).to_bytes(4))
    freeze()


@pytest.mark.parametrize(
    "fault",
    [
        (process_main, "use_one_thread", freeze),
        (transport.Sender, "send", freeze_within_a_message),
    ],
)
def test_the_timeout_fires_wherever_a_worker_freezes(fault, monkeypatch):
    monkeypatch.setattr(*fault)
    monkeypatch.setitem(process_handle._SECONDS_TO_START, "fork", 0)
    with pytest.raises(DataError, match=r"Waited 0\.2 seconds"):
        list(numbers(9, workers=1, mode="process", timeout=0.2))


def test_workers_can_be_forked_while_another_thread_draws():
    done, loader = threading.Event(), loader_of([{"n": n} for n in range(4)], workers=2, timeout=60)

    def train():
        while not done.is_set():
            torch.rand(10**6)
            np.random.random(10**5)

    trainer = threading.Thread(target=train)
    trainer.start()
    try:
        for _ in range(4):
            with loader:
                assert column(loader, "n") == [0, 1, 2, 3]
    finally:
        done.set()
        trainer.join()


def test_a_worker_that_was_forked_with_a_lock_held_is_forked_again(monkeypatch, capsys):
    lock, fork = np.random.get_bit_generator().lock, os.fork

    def draw():
        with lock:
            held.wait()
            held.wait()

    def fork_within_a_draw():
        monkeypatch.setattr(os, "fork", fork)
        threading.Thread(target=draw).start()
        held.wait()
        if pid := fork():
            held.wait()
        return pid

    held = threading.Barrier(2)
    monkeypatch.setattr(process_handle, "Snapshot", lambda: None)
    monkeypatch.setattr(os, "fork", fork_within_a_draw)
    assert column(loader_of([{"n": 7}], workers=1, timeout=60), "n") == [7]
    assert not capsys.readouterr().err
