"""A clock that moves only when a test sleeps or works, so that timings are exact on any machine."""

import threading
import time
from collections import deque

import pytest

from pipelines.workers import executor, pace, stats, timing


class Clock:
    def __init__(self):
        self.now = self.cpu = 0.0
        self.oversleep = 0.0
        """How long the training loop's sleeps overrun, as when a worker keeps the GIL."""
        self.in_worker = False

    def read(self):
        self.now += 1e-7  # so that nothing takes no time at all
        return self.now

    def sleep(self, seconds):
        self.now += seconds if self.in_worker else seconds + self.oversleep

    def work(self, seconds):
        self.now, self.cpu = self.now + seconds, self.cpu + seconds


class SimulatedPool:
    """Runs the real job at once, at the time at which the first free worker would."""

    def __init__(self, clock, job, workers):
        self.clock, self.job, self.free_at = clock, job, [0.0] * workers
        self.answers = deque()

    def submit(self, step):
        clock, thread = self.clock, threading.current_thread()
        seat = self.free_at.index(min(self.free_at))
        outside = clock.now, clock.cpu, thread.name, clock.in_worker
        clock.now, clock.in_worker = max(clock.now, self.free_at[seat]), True
        thread.name = f"simulated-{seat}"
        try:
            answer = self.job(step)
            self.free_at[seat] = clock.now
            self.answers.append((clock.now, answer))
        finally:
            clock.now, clock.cpu, thread.name, clock.in_worker = outside

    def wait(self, timeout):
        self.clock.now = max(self.clock.now, self.answers[0][0])
        return True

    def take(self):
        return self.answers.popleft()[1]

    def discard(self):
        self.answers.clear()

    def close(self, patient=True):
        self.discard()


@pytest.fixture
def virtual_time(monkeypatch):
    clock = Clock()
    readings = {
        "perf_counter": clock.read,
        "monotonic": clock.read,
        "thread_time": lambda: clock.cpu,
        "process_time": lambda: clock.cpu,
        "sleep": clock.sleep,
    }
    for module in (time, pace, stats, timing):
        for name in readings.keys() & vars(module).keys():
            monkeypatch.setattr(module, name, readings[name])
    for mode in ("thread", "process"):
        monkeypatch.setitem(executor._POOLS, mode, lambda job, n, _: SimulatedPool(clock, job, n))
    return clock
