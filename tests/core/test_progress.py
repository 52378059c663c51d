import io
import json
import re
import sys
import threading

import pytest
from tqdm import tqdm

import pipelines
from pipelines.core import progress
from tests.helpers import numbers, succeeded, torchrun, write


class Stderr(io.StringIO):
    def __init__(self, is_terminal):
        super().__init__()
        self.is_terminal, self.written = is_terminal, threading.Event()

    def isatty(self):
        return self.is_terminal

    def write(self, text):
        length = super().write(text)
        if text.strip():
            self.written.set()
        return length


@pytest.fixture
def all_is_quick(monkeypatch):
    monkeypatch.setattr(progress, "QUICK_SECONDS", 3600)


@pytest.mark.parametrize("is_terminal", [False, True])
def test_a_start_that_ends_at_once_leaves_one_line(is_terminal, all_is_quick, cache, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Stderr(is_terminal))
    pipelines.load("dataset=en_hi")
    after_the_notice = sys.stderr.getvalue().split("it.\n")[1]
    assert after_the_notice == "Listing: 24 files; Checking: 24 files; Indexing: 24 files\n"


def test_one_of_a_thing_is_singular(all_is_quick, capsys):
    with progress.quick_tasks_on_one_line():
        for unit in ("files", "batches", "boxes", "samples", "B"):
            with progress.bar("Counting", unit=unit, shown=True) as counter:
                counter.update()
    counts = re.findall(r"Counting: (1 \w+)", capsys.readouterr().err)
    assert counts == ["1 file", "1 batch", "1 box", "1 sample", "1 byte"]


def test_a_quick_epoch_leaves_one_line(all_is_quick, capsys):
    list(numbers(100, progress=True))
    (line,) = capsys.readouterr().err.splitlines()
    assert line.startswith("Epoch 0: 100% 4/4")


@pytest.mark.parametrize("is_terminal", [False, True])
def test_work_that_is_stuck_before_its_first_count_shows(is_terminal, monkeypatch):
    monkeypatch.setattr(progress, "QUICK_SECONDS", 0)
    monkeypatch.setattr(sys, "stderr", Stderr(is_terminal))
    with progress.quick_tasks_on_one_line():
        with progress.bar("Indexing", unit="files", total=7, shown=True) as counter:
            assert sys.stderr.written.wait(60)
            assert "Indexing:   0%" in sys.stderr.getvalue()
            counter.update(7)
        finished = sys.stderr.getvalue()
    assert "Indexing: 100%" in finished
    assert finished.endswith("\n")
    assert sys.stderr.getvalue() == finished


def test_the_count_of_quick_work_does_not_wait_for_a_long_start_to_end(all_is_quick, monkeypatch):
    monkeypatch.setattr(sys, "stderr", Stderr(is_terminal=False))
    with progress.quick_tasks_on_one_line():
        with progress.bar("Unpacking", unit="B", shown=True) as counter:
            counter.update(2500)
            monkeypatch.setattr(progress, "QUICK_SECONDS", 0)
        assert sys.stderr.written.wait(60)
    assert sys.stderr.getvalue() == "Unpacking: 2.5 kB\n"


def test_quick_work_that_is_shown_only_if_slow_leaves_nothing(all_is_quick, capsys):
    with progress.bar_if_slow("Looking up", unit="files", shown=True) as count:
        count(3)
    assert capsys.readouterr().err == ""


def test_progress_in_a_log_is_whole_lines_at_growing_intervals(all_is_quick, capsys, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with progress.bar("Epoch 0", unit="batches", total=3600, shown=True) as counter:
        counter._appear()
        for _ in range(3600):
            counter.n += 1
            counter.refresh()
    lines = capsys.readouterr().err.split("\n")
    assert 10 < len(lines) < 20
    assert lines[-2].startswith("Epoch 0: 100% 3600/3600 [")


def test_tqdm_knows_the_total_and_progress_true_draws_the_epoch(capsys):
    assert tqdm(numbers(100), disable=True).total == 4
    list(numbers(100, progress=True))
    assert "Epoch 0: 100%" in capsys.readouterr().err


def test_torchrun_shows_one_bar_and_one_summary_and_indexes_once(cache):
    script = "from pipelines import cli, core; core.progress.QUICK_SECONDS = 3600; cli.main()"
    result = torchrun(write("run.py", script), "dataset=en_hi", "action.json=true")
    summary = json.loads(succeeded(result))
    alone = pipelines.load("dataset=en_hi")
    assert (summary["samples"], summary["ranks"]) == (alone.num_samples, 2)
    assert result.stderr.count("sample data") == result.stderr.count("Epoch 0") == 1
    indexed = re.findall(r"Indexing[ a-z]*: (\d+) files", result.stderr)
    assert sum(map(int, indexed)) == 24
