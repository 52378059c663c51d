import json
import multiprocessing.process
import signal

import pytest

import pipelines
from pipelines import DataError
from tests.helpers import column, loader_of, write

FAULTS = []


def flaky(sample):
    if FAULTS and sample["id"] < 5:
        raise FAULTS[0]
    return sample


@pytest.fixture
def faults():
    yield FAULTS
    FAULTS.clear()


def budgeted():
    path = write("a.jsonl", "".join(json.dumps({"id": n, "x": [n]}) + "\n" for n in range(100)))
    transforms = {"flaky": {"_target_": f"{__name__}.flaky"}}
    source = {"type": "jsonl", "path": path}
    return lambda: loader_of(source, transforms, max_tokens=8, on_error="skip")


@pytest.mark.parametrize("fault", [MemoryError(), ValueError("a service is down")])
def test_a_failure_that_has_passed_leaves_no_trace_in_the_cache(fault, faults, cache, capsys):
    make = budgeted()
    faults.append(fault)
    for _ in range(2):
        assert sorted(column(make(), "id")) == list(range(5, 100))
        assert capsys.readouterr().err.count("Skipped") == 5
    faults.clear()
    for _ in range(2):
        assert sorted(column(make(), "id")) == list(range(100))
    assert not capsys.readouterr().err


def test_ranks_leave_out_only_what_they_all_will(faults, cache, monkeypatch):
    make = budgeted()
    monkeypatch.setenv("RANK", "0")
    monkeypatch.setenv("WORLD_SIZE", "2")
    faults.append(MemoryError())
    with pytest.raises(DataError, match=r"line 1: .*MemoryError.*\n.*may not strike every rank"):
        make()
    faults[0] = ValueError()
    assert make().num_samples == 95


def test_ctrl_c_while_its_workers_stop_is_not_lost(monkeypatch):
    join = multiprocessing.process.BaseProcess.join

    def interrupted(process, *arguments):
        monkeypatch.undo()
        signal.raise_signal(signal.SIGINT)
        join(process, *arguments)

    monkeypatch.setattr(multiprocessing.process.BaseProcess, "join", interrupted)
    usual, before = signal.signal(signal.SIGINT, signal.default_int_handler), children()
    try:
        with pytest.raises(KeyboardInterrupt):
            pipelines.build({"loader": {"max_tokens": 9, "workers": 2}}, source=[[1, 2]] * 9)
    finally:
        signal.signal(signal.SIGINT, usual)
    assert children() <= before


def children():
    return set(multiprocessing.active_children())
