import numpy as np
import pytest

from pipelines.batch.type_watch import TypeWatch
from tests.helpers import loader_of


@pytest.mark.parametrize(
    ("values", "told"),
    [([1, 1.5, 2, 2.5], "float64 in this batch, and was int64"), ([1, None, 1], "a list in this")],
)
def test_a_field_that_changes_its_type_is_told_once(values, told, capsys):
    list(loader_of([(0, {"x": value}) for value in values], batch_size=1))
    (line, _) = capsys.readouterr().err.splitlines()
    assert line.startswith(f'"1.x" is {told}')


def test_steady_types_need_no_word(capsys):
    assert len(list(loader_of([{"x": [1] * n, "y": "a"} for n in (1, 2)], batch_size=1))) == 2
    assert not capsys.readouterr().err


def test_lists_that_are_views_only_by_chance_are_told(capsys):
    lists = [[np.ones(2), np.ones(3)]] * 3 + [[np.ones(3), np.ones(2)]]
    list(loader_of([{"s": each} for each in lists], batch_size=2))
    assert '"s" is a list in this batch, and was a batch for each view' in capsys.readouterr().err


def test_a_type_is_not_taken_for_an_earlier_one_at_the_same_address(capsys):
    for _ in range(20):
        watch = TypeWatch()
        for kind in (np.uint8, np.float32):
            watch.look_at({"x": np.zeros(1, np.dtype(kind).newbyteorder("="))})
    assert capsys.readouterr().err.count("float32 in this batch, and was uint8") == 20
