import json

from tqdm import tqdm

import pipelines
from pipelines.core import progress
from tests.helpers import ROOT, numbers, succeeded, torchrun


def test_progress_in_a_log_is_whole_lines_at_growing_intervals(capsys, monkeypatch):
    clock = iter(range(10**6))
    monkeypatch.setattr(progress.time, "monotonic", lambda: next(clock))
    with progress.bar("Epoch 0", unit="batches", total=3600, shown=True) as counter:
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
    result = torchrun(ROOT / "run.py", "dataset=en_hi", "action.json=true")
    summary = json.loads(succeeded(result))
    alone = pipelines.load("dataset=en_hi")
    assert (summary["samples"], summary["ranks"]) == (alone.num_samples, 2)
    for once in ("Epoch 0:   0%", "Indexing source:   0%", "Indexing target:   0%", "sample data"):
        assert result.stderr.count(once) == 1
