import random
import subprocess
import sys
import threading

import pytest

from pipelines import DataError
from tests.helpers import ROOT, column, loader_of


@pytest.mark.parametrize("options", [{}, {"mode": "thread", "workers": 1}])
def test_the_timeout_fires_for_a_stream_that_has_no_worker_process(options):
    over = threading.Event()

    def stuck():
        yield {"n": 1}
        over.wait()

    with pytest.raises(DataError, match=r"Waited 0\.2 seconds for stuck"):
        list(loader_of(stuck, timeout=0.2, **options))
    over.set()


def test_a_timeout_changes_no_draw_of_a_stream():
    def drawing():
        return ({"x": random.random()} for _ in range(9))

    plain, timed = (column(loader_of(drawing, batch_size=2, timeout=t), "x") for t in (None, 60))
    assert plain == timed


def test_the_timeout_fires_for_a_pipe_that_stays_silent():
    command = [sys.executable, ROOT / "run.py", "source=text", "source.path=-", "loader.timeout=1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        said = run.stderr.read()
    assert (run.returncode, "Waited 1 seconds" in said) == (1, True), said


def test_a_running_generator_says_that_it_has_no_timeout(capsys):
    assert column(loader_of(iter([{"n": 1}]), timeout=60), "n") == [1]
    assert "does not apply to a running generator" in capsys.readouterr().err


def test_close_lets_go_of_a_streams_files():
    files = []

    def lines():
        with open(__file__) as file:
            files.append(file)
            yield from file

    with loader_of(lines, batch_size=1) as loader:
        batches = iter(loader)
        next(batches)
        assert not files[0].closed
    assert files[0].closed
