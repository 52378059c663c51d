import io
import random

import numpy as np
import pytest

from pipelines import DataError
from tests.helpers import column, loader_of, write


def random_npy(rng):
    kinds = [
        "<i4",
        ">u2",
        "?",
        "<f2",
        ">c16",
        "<U2",
        "S3",
        "i1",
        [("a", "<i2"), ("é", ">f4", (2,))],
    ]
    shape = [rng.randint(1, 4) for _ in range(rng.randint(1, 4))]
    array = (
        np.arange(np.prod(shape)).reshape(shape, order=rng.choice("CF")).astype(rng.choice(kinds))
    )
    out = io.BytesIO()
    np.lib.format.write_array(out, array, version=rng.choice([(1, 0), (2, 0), (3, 0)]))
    return out.getvalue()


def check_against_np_load(data, intact):
    """What we read is what `np.load` reads. A damaged file may be refused instead."""
    try:
        source = loader_of({"type": "npy", "path": write("a.npy", data)}).source
        got = source.read(np.arange(len(source)))
    except DataError:
        assert not intact
        return
    expected = np.load(io.BytesIO(data))
    for name in expected.dtype.names or ["data"]:
        part = expected[name] if expected.dtype.names else expected
        assert (got[name].dtype, got[name].shape) == (part.dtype, part.shape)
        assert got[name].tobytes() == part.tobytes()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("seed", range(3))
def test_intact_and_damaged_headers_read_as_np_load_or_are_refused(seed):
    rng = random.Random(seed)
    for _ in range(40):
        data = random_npy(rng)
        check_against_np_load(data, intact=True)
        at = rng.randrange(80)
        check_against_np_load(
            data[:at] + bytes([rng.choice(b"0129 ,'()-Lf<\0\xff")]) + data[at + 1 :], intact=False
        )


@pytest.mark.parametrize("shape", [b"(03, 2)", b"(3L,2L)"])
def test_odd_spellings_of_a_shape_are_read_right(shape):
    out = io.BytesIO()
    np.lib.format.write_array(out, np.arange(6).reshape(3, 2), version=(3, 0))
    path = write("a.npy", out.getvalue().replace(b"(3, 2), } ", shape + b", }"))
    assert column(loader_of({"type": "npy", "path": path}), "data") == [[0, 1], [2, 3], [4, 5]]
