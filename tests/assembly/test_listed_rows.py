import numpy as np
import pytest

from pipelines import ConfigError, DataError
from tests.helpers import column, write
from tests.support.corpus import synthetic
from tests.support.decoding import decoded
from tests.support.streams import counting

TEN = {"type": "synthetic", "size": 10}


def kept(rows, source=TEN):
    if not isinstance(rows, list):
        rows = write("rows.npy" if isinstance(rows, np.ndarray) else "rows.txt", rows)
    return column(decoded(source, None, subset={"rows": rows}), "value")


@pytest.mark.parametrize(
    "rows",
    [
        [7, 0, 4],
        np.array([7, 0, 4], ">u2"),
        np.array([[7.0], [0], [4]]),
        np.isin(np.arange(10), [0, 4, 7]),
        "7\n0\n\n4",
        "7, 0 4.000e+00\n",
        "7\r\n0\r\n4\r\n".encode("utf-16"),
    ],
)
def test_the_listed_samples_come_in_the_order_of_the_source(rows):
    assert kept(rows) == [0, 4, 7]


@pytest.mark.parametrize(
    ("rows", "error", "message"),
    [
        ([1, 2, 1], ConfigError, "lists 1 more than once"),
        ([1, 10, -1, 2**70], ConfigError, "lists 10, -1, 1180.*from 0 to 9"),
        ([], ConfigError, "lists no sample"),
        ([True, False], ConfigError, "subset.rows"),
        ("1\n2.5\n", DataError, 'line 2: "2.5" is no sample number'),
        (np.array([0.5]), ConfigError, "holds float64"),
        (np.ones(9, bool), ConfigError, "each of the 10 samples"),
        (np.array([{}]), DataError, "cannot be read"),
    ],
)
def test_a_wrong_list_is_named(rows, error, message):
    with pytest.raises(error, match=f"(?s){message}"):
        kept(rows)


def test_rows_need_a_file_and_one_source_with_a_length():
    with pytest.raises(ConfigError, match=r"absent\.txt is no file"):
        decoded(TEN, None, subset={"rows": "absent.txt"})
    with pytest.raises(ConfigError, match="a mix has several"):
        kept([1], {"type": "mix", "sources": synthetic(3, 4)})
    with pytest.raises(ConfigError, match="needs a source with a length"):
        kept([1], counting)
