import pipelines


def test_tune_prints_overrides_that_help(act, virtual_time):
    arguments = "source=synthetic", "source.delay=0.001", "loader.workers=0"
    best = act("action=tune", *arguments, "action.seconds=4").splitlines()[-1].split()
    with pipelines.load(*arguments, *best) as loader:
        assert loader.stats()["workers"] >= 4
    assert "Time ran out" in act("action=tune", *arguments, "action.seconds=0.01")
