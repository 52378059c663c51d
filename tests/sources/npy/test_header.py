import io

import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import column, loader_of, write


@pytest.mark.parametrize("shape", [b"(03, 2)", b"(3L,2L)"])
def test_odd_spellings_of_a_shape_are_read_right(shape):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.arange(6).reshape(3, 2), version=(3, 0))
    path = write("a.npy", out.getvalue().replace(b"(3, 2), } ", shape + b", }"))
    assert column(loader_of({"type": "npy", "path": path}), "data") == [[0, 1], [2, 3], [4, 5]]


@pytest.mark.parametrize("first", [np.ones((2, 999)), np.ones((2, 0)), np.array([1, "a"], object)])
def test_a_second_array_is_never_left_out(first):
    with open("a.npy", "wb") as file:
        np.save(file, first)
        np.save(file, np.arange(3))
    with pytest.raises(DataError, match=r"(?s)a\.npy .*save each in a file of its own"):
        list(loader_of({"type": "npy", "path": "a.npy", "allow_pickle": True}))
