import json
import os

import pytest

from tests.helpers import cli, succeeded, write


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


@pytest.mark.parametrize(("batches", "samples"), [(1, 1), (6, 2), (99, 3)])
def test_a_packed_run_counts_the_samples_that_it_has_begun(batches, samples, act):
    path = write("a.txt", ("x" * 41 + "\n") * 3)
    packing = ["transforms.tokenize.tokenizer=bytes", "loader.pack=4", "loader.batch_size=2"]
    limit = [f"action.max_batches={batches}", "action.json=true", "loader.shuffle=false"]
    summary = json.loads(act("source=text", f"source.path={path}", *packing, *limit))
    assert summary["samples"] == samples
    assert summary["samples_per_second"] > 0
