"""Watches where the time of the training loop's thread goes."""

from time import perf_counter, process_time, thread_time
from typing import NamedTuple

_WINDOW_SECONDS = 0.2
_WINDOW_BATCHES = 4


class Pace(NamedTuple):
    """Seconds a batch, by the clock and on the processor."""

    loading: float
    loading_cpu: float
    training: float
    training_cpu: float
    process_cpu: float
    """Of all threads."""


class Stopwatch:
    """Start it as a batch is handed out."""

    def __init__(self) -> None:
        self._restart(perf_counter(), thread_time())

    def _restart(self, now: float, cpu: float) -> None:
        self._began, self._began_cpu, self._batches = now, cpu, 0
        self._began_process_cpu = process_time()
        self._loading = self._loading_cpu = 0.0

    def asked(self) -> None:
        self._loading -= perf_counter()
        self._loading_cpu -= thread_time()

    def answered(self) -> Pace | None:
        """The averages, each time that a window is full."""
        now, cpu = perf_counter(), thread_time()
        self._loading += now
        self._loading_cpu += cpu
        self._batches += 1
        if now - self._began < _WINDOW_SECONDS or self._batches < _WINDOW_BATCHES:
            return None
        training = now - self._began - self._loading, cpu - self._began_cpu - self._loading_cpu
        totals = (
            self._loading,
            self._loading_cpu,
            *training,
            process_time() - self._began_process_cpu,
        )
        pace = Pace(*(total / self._batches for total in totals))
        self._restart(now, cpu)
        return pace
