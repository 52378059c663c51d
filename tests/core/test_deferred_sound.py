import numpy as np
import pytest

from pipelines import DataError, DeferredSound


def test_cuts_combine_as_slices_do_and_int16_is_scaled():
    stored = np.arange(200, dtype=np.int16).reshape(100, 2)
    sound = DeferredSound(stored.shape, lambda start, stop: stored[start:stop])
    part = sound.cut(10, 500, 3).cut(2, 9, 2).realise()
    assert part.dtype == np.float32
    assert np.array_equal(part, stored[10:500:3][2:9:2] / 32768)


@pytest.mark.parametrize("wrong", [np.zeros(1), np.zeros(4, np.int32)])
def test_a_decoder_that_gives_something_else_is_named(wrong):
    with pytest.raises(DataError, match=r"floats or int16 of the shape \(4,\)"):
        DeferredSound((4,), lambda start, stop: wrong).realise()
