"""Watches where the time of the training loop's thread goes."""

from time import perf_counter, process_time, thread_time
from typing import NamedTuple

from pipelines.system.usage import sleeps, storage_reads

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
    sleeps: float = 0
    """How often a thread stopped to wait, for each batch."""
    reads_storage: bool = False


class Stopwatch:
    """Start it as a batch is handed out."""

    def __init__(self) -> None:
        self._restart(perf_counter(), thread_time())

    def _restart(self, now: float, cpu: float) -> None:
        self._began, self._began_cpu, self._batches = now, cpu, 0
        self._began_process_cpu = process_time()
        self._sleeps, self._reads = sleeps(), storage_reads()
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
        count = self._batches
        pace = Pace(
            loading=self._loading / count,
            loading_cpu=self._loading_cpu / count,
            training=(now - self._began - self._loading) / count,
            training_cpu=(cpu - self._began_cpu - self._loading_cpu) / count,
            process_cpu=(process_time() - self._began_process_cpu) / count,
            sleeps=(sleeps() - self._sleeps) / count,
            reads_storage=storage_reads() != self._reads,
        )
        self._restart(now, cpu)
        return pace
