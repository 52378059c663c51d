from types import SimpleNamespace

from pipelines.workers import pace
from pipelines.workers.pace import Pace


def test_the_stopwatch_tells_waiting_from_working(monkeypatch):
    clock = SimpleNamespace(wall=0.0, cpu=0.0)
    monkeypatch.setattr(pace, "perf_counter", lambda: clock.wall)
    for name in ("thread_time", "process_time"):
        monkeypatch.setattr(pace, name, lambda: clock.cpu)
    monkeypatch.setattr(pace, "sleeps", lambda: int(clock.cpu) * 2)
    monkeypatch.setattr(pace, "storage_reads", lambda: int(clock.wall))
    stopwatch = pace.Stopwatch()
    for _ in range(4):
        clock.wall, clock.cpu = clock.wall + 5, clock.cpu + 4
        stopwatch.asked()
        clock.wall, clock.cpu = clock.wall + 3, clock.cpu + 1
        measured = stopwatch.answered()
    assert measured == Pace(3, 1, 5, 4, 5, sleeps=10, reads_storage=True)
