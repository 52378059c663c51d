import pytest

from pipelines.core.work import Work
from pipelines.workers import mode_choice as choice
from pipelines.workers.mode_choice import Choice, WorkerSettings
from pipelines.workers.pace import Pace

INLINE, THREADS = Choice("inline", 0, ""), Choice("thread", 2, "")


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


@pytest.mark.parametrize(
    ("now", "work", "milliseconds", "expected"),
    [
        (INLINE, Work.LIGHT, (0.2, 0.2, 0, 0, 0.2), ("inline", 0)),
        (INLINE, Work.LIGHT, (2, 2, 0.01, 0.01, 2), ("inline", 0)),
        (INLINE, Work.LIGHT, (1, 1, 100, 1, 2), ("inline", 0)),
        (INLINE, Work.LIGHT, (2, 2, 5, 0, 2), ("thread", 1)),
        (INLINE, Work.LIGHT, (50, 2, 5, 0, 2), ("thread", 8)),
        (THREADS, Work.NATIVE, (20, 0, 0, 0, 39), ("thread", 2)),
        (THREADS, Work.NATIVE, (0.1, 0, 50, 50, 60), ("thread", 2)),
        (THREADS, Work.NATIVE, (20, 0, 0, 0, 4), ("thread", 8)),
        (THREADS, Work.NATIVE, (6, 0, 10, 10, 20), ("process", 2)),
        (THREADS, Work.NATIVE, (28, 0, 10, 10, 60), ("process", 2)),
    ],
)
def test_auto_reconsiders_from_the_pace(now, work, milliseconds, expected, monkeypatch):
    monkeypatch.setattr(choice, "start_method", lambda: "fork")
    measured = Pace(*(each / 1000 for each in milliseconds))
    assert (
        choice.reconsider(now, WorkerSettings("auto", 8, "auto", None), work, measured)[:2]
        == expected
    )
