import json
import time

from tests.helpers import loader_of, numbers


def test_stats_tell_waiting_from_training(virtual_time):
    loader = loader_of(
        {"type": "synthetic", "size": 10, "delay": 0.01}, None, {"tail": "pad"}, batch_size=4
    )
    for _ in loader:
        time.sleep(0.02)
    stats = json.loads(json.dumps(loader.stats(reset=True)))
    assert [stats[name] for name in ("batches", "samples", "padding", "mode")] == [
        3,
        10,
        2,
        "inline",
    ]
    assert stats["waiting_seconds"] >= 0.12
    assert stats["seconds"] - stats["waiting_seconds"] >= 0.06
    assert loader.stats()["batches"] == numbers(1).stats()["samples_per_second"] == 0
