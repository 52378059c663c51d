import os
import pickle
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import torch

from pipelines import DataError
from tests.helpers import assert_same_batches, loader_of, numbers, python, succeeded, values, write
from tests.support.faulty_sources import Faulty
from tests.support.plugins import SQUARES


@pytest.mark.parametrize(
    "method", ["fork", pytest.param("forkserver", marks=pytest.mark.slow), "spawn"]
)
def test_every_start_method_gives_the_inline_batches(method):
    write("squares.py", SQUARES)
    script = f"""
import multiprocessing, pickle, pipelines

JOBS = [
    "dataset=en_hi",
    "dataset=wiki_passages",
    "dataset=images transforms.random_crop.size=48 transforms.random_flip.before=to_tensor",
    "plugins=squares.py source=squares transforms=jitter",
]
if __name__ == "__main__":
    pipelines.load("dataset=en_hi")  # leaves the choice open
    multiprocessing.set_start_method("{method}")
    for number, job in enumerate(JOBS):
        ways = ["loader.workers=0", f"loader.workers={{1 + number // 3}} loader.mode=process"]
        batches = [list(pipelines.load(*job.split(), *way.split())) for way in ways]
        with open(f"{{number}}.pickle", "wb") as file:
            pickle.dump(batches, file)
"""
    succeeded(python(write("main.py", script)))
    for number in range(4):
        assert_same_batches(*pickle.loads(Path(f"{number}.pickle").read_bytes()))


def test_a_spawning_script_without_a_main_guard_is_told_so():
    script = """
import multiprocessing, pipelines
multiprocessing.set_start_method("spawn", force=True)
list(pipelines.load("source=synthetic", "loader.mode=process", "loader.workers=1"))
"""
    assert "ConfigError: A worker process exited" in python(write("main.py", script)).stderr


def test_a_step_too_large_for_a_socket_does_not_block():
    with numbers(10**6, batch_size=10**5, workers=2, prefetch=8, mode="process") as loader:
        assert torch.equal(torch.cat([batch["value"] for batch in loader]), torch.arange(10**6))


def test_a_killed_worker_is_replaced_and_its_batches_redone(capsys):
    def die_once():
        if not os.path.exists("died"):
            write("died", b"")
            os.kill(os.getpid(), 9)

    with loader_of(Faulty(die_once), batch_size=1, workers=2, mode="process") as loader:
        assert values(loader) == [[n] for n in range(10)]
    assert "killed by signal 9" in capsys.readouterr().err


def test_a_batch_that_kills_two_workers_is_named():
    loader = loader_of(Faulty(lambda: os._exit(3)), batch_size=2, workers=2, mode="process")
    with pytest.raises(DataError, match="code 3, again on the samples 6, 7"):
        list(loader)


TRAINING = """
import multiprocessing, sys, time, pipelines
for batch in pipelines.load("dataset=images", "loader.mode=" + sys.argv[1], "loader.workers=3"):
    print(*[worker.pid for worker in multiprocessing.active_children()], flush=True)
    sys.stdin.read()  # until the test has looked at the workers
    if sys.argv[2] == "break":
        break
    time.sleep(60) if sys.argv[2].startswith("SIG") else 1 / 0
"""


def is_running(pid):
    state = subprocess.run(["ps", "-o", "state=", "-p", pid], capture_output=True, text=True).stdout
    return state.strip()[:1] not in ("", "Z")


@pytest.mark.parametrize(
    ("mode", "ending", "code"),
    [
        ("process", "break", 0),
        ("process", "raise", 1),
        ("process", "SIGKILL", -9),
        ("process", "SIGINT", -2),
        ("thread", "break", 0),
        ("thread", "raise", 1),
    ],
)
def test_however_training_ends_nothing_is_left(mode, ending, code, tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", TRAINING, mode, ending],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env={**os.environ, "TMPDIR": str(tmp_path)},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        workers = process.stdout.readline().decode().split()
        assert len(workers) == (3 if mode == "process" else 0)
        for pid in workers if sys.platform == "linux" else ():
            with open(f"/proc/{pid}/maps") as maps:
                assert all("(deleted)" in line for line in maps if "/dev/shm" in line)
        process.stdin.close()
        if ending.startswith("SIG"):
            process.send_signal(getattr(signal, ending))
        assert process.wait(60) == code
    while any(map(is_running, workers)):
        time.sleep(0.05)
    assert not os.listdir(tmp_path)
