import numpy as np
import pytest

from pipelines import DataError, DeferredVideo


def test_each_frame_is_asked_for_once_and_in_order():
    asked = []

    def decode(numbers):
        asked.append(numbers)
        return (np.full((1, 1, 1), number, np.uint8) for number in numbers)

    video = DeferredVideo((50, 1, 1, 1), decode).cut(10, 40, 5).take([3, 0, -1, 3])
    assert video.realise().ravel().tolist() == [25, 10, 0, 25]
    assert asked == [[10, 25]]


@pytest.mark.parametrize(
    ("count", "dtype", "message"),
    [(1, np.uint8, "and gave 1"), (3, np.uint8, "and gave more"), (2, float, "yield uint8")],
)
def test_a_decoder_that_gives_something_else_is_named(count, dtype, message):
    with pytest.raises(DataError, match=message):
        DeferredVideo((2, 1, 1, 3), lambda numbers: np.zeros((count, 1, 1, 3), dtype)).realise()
