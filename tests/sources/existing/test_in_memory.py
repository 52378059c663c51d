import datasets
import numpy as np
import pandas
import pytest
import torch
from torch.utils.data import TensorDataset

import pipelines
from pipelines import ConfigError
from tests.helpers import column
from tests.support.datasets import live, plain


def test_arrays_in_memory():
    x, y = np.arange(12.0).reshape(6, 2), torch.arange(6)
    assert column(list(live(x)), "data") == x.tolist()
    batch = next(iter(live({"x": x, "y": y, "name": list("abcdef")})))
    assert (batch["y"].tolist(), batch["name"]) == ([0, 1, 2, 3], list("abcd"))
    batch["x"] += 1
    assert x[0, 0] == 0
    for source in ((x, y), TensorDataset(torch.from_numpy(x), y)):
        xs, ys = list(live(source))[1]
        assert (xs.tolist(), ys.tolist()) == (x[4:].tolist(), [4, 5])
    assert column(list(live([{"n": 1}, {"n": 2}])), "n") == [1, 2]


def test_a_dataframe_goes_by_position_and_keeps_its_values():
    frame = pandas.DataFrame(
        {
            "n": [1, 2, 3],
            "text": ["NA", None, "c"],
            "maybe": pandas.array([None, 5, 6], "Int64"),
            "kind": pandas.Categorical(["b", "a", "b"]),
            "day": pandas.to_datetime(["2024-01-01"] * 3),
            7: [np.ones(2), np.ones(2), np.zeros(2)],
        },
        index=[2, 0, 1],
    )
    assert plain(next(iter(live(frame)))) == {
        "n": (torch.int64, [1, 2, 3]),
        "text": ["NA", None, "c"],
        "maybe": [None, 5, 6],
        "kind": ["b", "a", "b"],
        "day": [pandas.Timestamp("2024-01-01")] * 3,
        "7": (torch.float64, [[1, 1], [1, 1], [0, 0]]),
    }
    assert column(list(live(frame["n"])), "n") == [1, 2, 3]


@pytest.mark.parametrize("make", [dict, pandas.DataFrame, datasets.Dataset.from_dict])
def test_a_state_fits_equal_data_in_memory_and_no_other(make):
    def of(last):
        return pipelines.build(source=make({"n": [1, 2, last]}))

    of(3).load_state_dict(of(3).state_dict())
    with pytest.raises(ConfigError, match="other data"):
        of(4).load_state_dict(of(3).state_dict())


def test_a_column_called_tensors_makes_no_dataset_of_a_dataframe():
    loader = pipelines.build(source=pandas.DataFrame({"tensors": [5, 6]}), collate=list)
    assert list(loader) == [[{"tensors": 5}, {"tensors": 6}]]
