import random
import sqlite3
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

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


def test_a_stream_with_a_timeout_stays_on_its_thread():
    database = sqlite3.connect(":memory:")
    rows = ({"n": n} for (n,) in database.execute("values (1), (2)"))
    assert column(loader_of(rows, timeout=60), "n") == [1, 2]


def test_another_thread_is_told_that_it_gets_no_timeout(capsys):
    with ThreadPoolExecutor(1) as other:
        assert other.submit(column, loader_of(iter([{"n": 1}]), timeout=60), "n").result() == [1]
    assert "loader.timeout does not apply" in capsys.readouterr().err


def test_ranks_that_iterate_on_other_threads_agree_on_a_stream_that_shuffles_itself():
    def shuffled():
        return ({"n": n} for n in random.sample(range(40), 40))

    ranks = [loader_of(shuffled, sharding={"rank": at, "world_size": 2}) for at in range(2)]
    with ThreadPoolExecutor(1) as other:
        first, second = other.map(column, ranks, "nn")
    assert sorted(first + second) == list(range(40))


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
