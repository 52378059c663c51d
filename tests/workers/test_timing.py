import pytest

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
