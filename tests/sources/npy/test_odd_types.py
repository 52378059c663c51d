import numpy as np
import pytest
import torch

from pipelines import DataError
from tests.helpers import column, loader_of, write

VALUES = torch.tensor([[1, -2.5], [3e38, 1e-40]], dtype=torch.bfloat16)
RAW = VALUES.view(torch.int16).numpy().view("V2")


def npy(array, transforms=None, **options):
    return loader_of({"type": "npy", "path": write("a.npy", array), **options}, transforms)


@pytest.mark.parametrize("array", [RAW, np.zeros(2, [("a", "i4"), ("b", "V2", (3,))])])
def test_raw_values_are_refused_with_the_fix(array):
    with pytest.raises(DataError, match=r"(?s)a\.npy holds raw values of 2 bytes.*=bfloat16"):
        npy(array)


def test_raw_values_are_read_as_asked():
    (batch,) = npy(RAW, read_as="bfloat16")
    assert torch.equal(batch["data"], VALUES.float())
    (batch,) = npy(RAW, read_as="bfloat16", unit="file")
    assert torch.equal(batch["data"][0], VALUES.float())
    assert column(npy(np.frombuffer(b"abc\0\0\0", "V3"), read_as="bytes"), "data") == [
        b"abc",
        b"\0\0\0",
    ]
    assert npy(RAW, read_as="stored").source.read(np.arange(2))["data"].dtype == RAW.dtype
    with pytest.raises(DataError, match="raw values of 4 bytes"):
        npy(RAW.view("V4"), read_as="bfloat16")


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="it is float64 here")
def test_long_doubles_are_rounded_only_if_asked():
    thirds = np.ones(2, np.longdouble) / 3
    with pytest.raises(DataError, match=r"(?s)long doubles.*read_as=float64"):
        npy(thirds)
    assert column(npy(thirds, read_as="float64"), "data") == [1 / 3] * 2


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[s]"])
def test_times_are_handed_on_as_stored(dtype):
    times = np.array([1, "NaT"], dtype)
    read = npy(times).source.read(np.arange(2))["data"]
    assert (read.dtype, read.tobytes()) == (times.dtype, times.tobytes())
