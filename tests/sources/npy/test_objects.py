import os

import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import loader_of, write
from tests.support.loaders import arrays


class Trap:
    def __reduce__(self):
        return os.mkdir, ("unpickled",)


@pytest.mark.parametrize("name", ["a.npy", "a.npz"])
def test_nothing_is_unpickled_unless_allowed_even_after_it_once_was(name):
    (np.save if name == "a.npy" else np.savez_compressed)(name, np.array([Trap()], object))
    arrays(allow_pickle=True)
    with pytest.raises(DataError, match=r"(?s)could run any code.*allow_pickle=true"):
        arrays()
    assert not os.path.exists("unpickled")


def test_ragged_object_arrays_are_read_when_allowed():
    write("a.npy", np.array([np.array([1, 2, 3]), [4], np.array([5, 6])], object))
    (batch,) = loader_of({"type": "npy", "path": ".", "allow_pickle": True}, {"pad": {}})
    assert batch["data"].tolist() == [[1, 2, 3], [4, 0, 0], [5, 6, 0]]
