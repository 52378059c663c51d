import errno

import numpy as np
import pytest

from pipelines import DataError
from pipelines.core import retrying
from pipelines.system import descriptors
from tests.helpers import column, loader_of, values, write
from tests.support.faulty_sources import Spoiled


class Flaky(Spoiled):
    def __init__(self, failures, number):
        super().__init__(2, [])
        self.failures, self.number = failures, number

    def read(self, indices):
        self.failures -= 1
        if self.failures >= 0:
            raise OSError(self.number, "No answer")
        return super().read(indices)


@pytest.mark.parametrize("on_error", ["raise", "skip"])
def test_a_transient_error_is_retried_and_not_skipped(on_error, monkeypatch, capsys):
    monkeypatch.setattr(retrying, "PAUSES", (0, 0, 0))
    assert values(loader_of(Flaky(3, errno.ESTALE), on_error=on_error)) == [[0, 1]]
    assert capsys.readouterr().err.count("Trying again") == 3


@pytest.mark.parametrize(("failures", "number"), [(4, errno.EIO), (1, errno.ENOENT)])
def test_a_lasting_error_is_raised(failures, number, monkeypatch):
    monkeypatch.setattr(retrying, "PAUSES", (0, 0, 0))
    with pytest.raises(DataError, match="No answer"):
        list(loader_of(Flaky(failures, number)))


def test_built_in_readers_retry_while_indexing_and_reading(monkeypatch):
    calls, pread = iter(range(1000)), descriptors.read_at

    def every_other_fails(*arguments):
        if next(calls) % 2:
            raise OSError(errno.EIO, "Input/output error")
        return pread(*arguments)

    monkeypatch.setattr(retrying, "PAUSES", (0,))
    monkeypatch.setattr(descriptors, "read_at", every_other_fails)
    assert column(loader_of({"type": "tsv", "path": write("t.tsv", "a\nx\n")}), "a") == ["x"]
    assert column(loader_of({"type": "npy", "path": write("a.npy", np.arange(2))}), "data") == [
        0,
        1,
    ]
