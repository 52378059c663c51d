import time

import numpy as np
import pytest

from pipelines.assembly.pipeline import assemble
from pipelines.core.steps import Step
from pipelines.workers import timing
from tests.helpers import column, loader_of


@pytest.mark.parametrize("execution", [{}, {"workers": 2, "mode": "process"}])
def test_stats_count_and_timing_changes_no_batch(execution):
    source, transforms = (
        {"type": "images", "path": "sample://images"},
        {"random_resized_crop": {"size": 8}},
    )
    plain, timed = (
        loader_of(source, transforms, split="val", timing=t, **execution) for t in (False, True)
    )
    assert column(list(plain), "image") == column(list(timed), "image")
    assert "stages" not in plain.stats()
    assert {"read", "decode", "random_resized_crop", "collate"} <= timed.stats()["stages"].keys()


def test_spans_of_another_machine_are_placed_by_the_loaders_clock(monkeypatch):
    pipeline = assemble({"source": {"type": "synthetic"}})
    job = timing.TimedExecutor(pipeline.job, pipeline.worker_settings).job
    monkeypatch.setattr(timing, "perf_counter", lambda: time.perf_counter() + 5000)
    before = time.perf_counter()
    _, spans = job(Step(0, np.arange(4)))
    assert spans
    assert all(before - 100 < span.start <= span.stop < time.perf_counter() + 100 for span in spans)
