import resource
from types import SimpleNamespace

import numpy as np
import pytest

from pipelines.batch.read_ahead import ReadAhead
from pipelines.core.steps import Step
from pipelines.system import usage
from tests.helpers import Arrays, column, loader_of


class Watched:
    def __init__(self):
        self.events = []

    def __len__(self):
        return 8

    def read_ahead(self, indices):
        self.events.append(("hint", int(indices[0])))

    def read(self, indices):
        self.events.append(("read", int(indices[0])))
        return {"value": indices}


def storage_reads(monkeypatch, counts):
    counted = (SimpleNamespace(ru_inblock=count, ru_majflt=0) for count in counts)
    monkeypatch.setattr(resource, "getrusage", lambda _: next(counted))


def test_inline_a_source_hears_of_samples_steps_before_it_reads_them(monkeypatch):
    storage_reads(monkeypatch, range(100))
    source = Watched()
    list(loader_of(source, batch_size=2))
    assert source.events[:5] == [("hint", 0), ("hint", 2), ("hint", 4), ("read", 0), ("hint", 6)]


def test_hints_pause_while_nothing_is_read_from_storage_and_then_resume(monkeypatch):
    storage_reads(monkeypatch, [0] * 1000 + [*range(1, 11)])
    hinted = []
    ahead = ReadAhead(hinted.extend)
    for number in range(1010):
        ahead.announce(Step(0, np.array([number]), None))
    assert hinted[-10:] == list(range(1000, 1010))
    assert 10 < len(hinted) < 30


def test_hints_never_pause_where_the_system_counts_no_reads(monkeypatch):
    monkeypatch.setattr(usage, "resource", None)
    hinted = []
    ahead = ReadAhead(hinted.extend)
    for number in range(50):
        ahead.announce(Step(0, np.array([number])))
    assert hinted == list(range(50))


@pytest.mark.parametrize(("error", "notices"), [(TimeoutError(), 0), (KeyError("typo"), 1)])
def test_a_hint_never_fails_a_pass(error, notices, capsys):
    class Failing(Arrays):
        def read_ahead(self, indices):
            raise error

    assert column(loader_of(Failing(n=range(9)), batch_size=2), "n") == list(range(9))
    assert capsys.readouterr().err.count("read_ahead is no longer called") == notices
