import numpy as np
import pytest

from tests.helpers import Arrays, assert_same_batches, loader_of

pytestmark = pytest.mark.usefixtures("pictures")


def test_values_of_every_kind_come_back_as_they_were():
    values = {
        "text": ["한\0", ""],
        "raw": [b"\xff", b""],
        "ids": [[1, 2], [3, 4]],
        "meta": [{"a": None}, {"a": 1.5}],
        "half": list(np.float16([1, 2])),
        "flag": [True, False],
        "rows": list(np.zeros((2, 0, 3), ">i2")),
    }
    source = Arrays(**values)
    loader = loader_of(source, {"cache": {"key": "kinds"}})
    assert_same_batches([*loader, *loader], 2 * list(loader_of(Arrays(**values))))
    assert source.asked == [0, 1]
