import json
import os
import signal
import subprocess
import sys

import pytest

from tests.helpers import ROOT, cli, succeeded, write


def test_a_multirun_goes_on_after_a_bad_job_and_leaves_nothing():
    result = cli("source=synthetic", "-m", "loader.batch_size=100,0,500", "action.json=true")
    jobs = [json.loads(line) for line in result.stdout.splitlines()]
    assert [job["batches"] for job in jobs] == [10, 2]
    assert "loader.batch_size=500" in jobs[1]["overrides"]
    assert result.returncode == 2
    assert not os.listdir()


def test_cfg_job_prints_the_config_without_reading_data():
    assert "size: 128" in succeeded(
        cli("dataset=images", "--cfg", "job", "transforms.random_crop.size=128")
    )


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("dataset=enhi", 2, "en_hi"),
        ("dataset=en_hi loader.wrokers=1", 2, "workers"),
        ("dataset=en_hi action=rnu", 2, '"run"'),
        ("dataset=en_hi action.epoch=2", 2, '"epochs"'),
        ("dataset=en_hi ~nothing", 2, "nothing"),
        ("dataset=wiki_passages source.path=none.tsv", 2, "matches no file"),
        ("source=tsv source.path=bad.tsv source.types.id=int64 loader.mode=process", 1, "line 3"),
    ],
)
def test_errors_have_an_exit_code_and_no_traceback(arguments, code, message):
    write("bad.tsv", "id\n1\n\x1b[2Jx\n")
    result = cli(*arguments.split())
    assert (result.returncode, result.stdout) == (code, "")
    assert message in result.stderr
    for unwanted in ("Traceback", "sample data", "\x1b[2J"):
        assert unwanted not in result.stderr


@pytest.mark.parametrize("mode", ["thread", "process"])
def test_ctrl_c_exits_with_130(mode):
    arguments = f"source=synthetic source.size=1000000 source.delay=0.001 loader.mode={mode}"
    with subprocess.Popen(
        [sys.executable, ROOT / "run.py", *arguments.split(), "loader.workers=2"],
        stderr=subprocess.PIPE,
        start_new_session=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    ) as process:
        shown = b""
        while b"Epoch" not in shown and process.poll() is None:
            shown += process.stderr.read1()
        os.killpg(process.pid, signal.SIGINT)
        assert b"Traceback" not in process.stderr.read()
        assert process.wait(30) == 130
