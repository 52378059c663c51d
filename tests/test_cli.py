import json
import os
import signal
import subprocess
import sys

import pytest
from helpers import ROOT, cli, succeeded, write


def test_no_arguments_lists_the_datasets_and_examples():
    output = succeeded(cli())
    for expected in ("en_hi", "wiki_passages", "images", "python run.py dataset=en_hi"):
        assert expected in output
    assert max(map(len, output.split("\n"))) <= 80


def test_the_headline_command_reports_on_stdout_and_leaves_nothing(cache):
    result = cli("dataset=en_hi", "loader.workers=8")
    for expected in (
        "samples ",
        "batches ",
        "source  [32, 128] int32",
        "samples/s",
        "MB/s",
        "waiting",
        "inline",
    ):
        assert expected in succeeded(result)
    for expected in ("sample data", "source.root=", "Listing", "Indexing", "Epoch 0: 100%"):
        assert expected in result.stderr
        assert expected not in result.stdout
    assert not os.listdir()


def test_json_counts_epochs_up_to_max_batches_and_the_time_spent_waiting():
    arguments = "source=synthetic source.size=70 action.epochs=5 action.max_batches=7"
    result = cli(*arguments.split(), "action.step_time=0.05", "action.json=true")
    summary = json.loads(succeeded(result))
    assert (summary["samples"], summary["batches"], summary["epochs"]) == (172, 7, 3)
    assert summary["seconds"] >= 7 * 0.05
    assert summary["waiting_share"] * summary["seconds"] <= summary["seconds"] - 7 * 0.05
    assert "Epoch 2: 100%" in result.stderr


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
