import numpy as np
import pytest
import torch

import pipelines
from pipelines import ConfigError
from tests.helpers import column, loader_of, write

VALUES = torch.tensor([[1, -2.5], [3e38, 1e-40]], dtype=torch.bfloat16)
RAW = VALUES.view(torch.int16).numpy().view("V2")


def npy(array, transforms=None, **options):
    return loader_of({"type": "npy", "path": write("a.npy", array), **options}, transforms)


@pytest.mark.parametrize("array", [RAW, np.zeros(2, [("a", "i4"), ("b", "V2", (3,))])])
def test_raw_values_are_refused_with_the_fix(array):
    with pytest.raises(ConfigError, match=r"holds raw values .*\n.*read_as=bfloat16"):
        list(npy(array))


def test_raw_values_are_read_as_asked():
    (batch,) = npy(RAW, read_as="bfloat16")
    assert torch.equal(batch["data"], VALUES.float())
    (batch,) = npy(RAW, read_as="bfloat16", unit="file")
    assert torch.equal(batch["data"][0], VALUES.float())
    assert column(npy(np.frombuffer(b"abc\0\0\0", "V3"), read_as="bytes"), "data") == [
        b"abc",
        b"\0\0\0",
    ]
    with pytest.raises(ConfigError, match="raw values have 4 bytes"):
        list(npy(RAW.view("V4"), read_as="bfloat16"))


def test_raw_values_reach_a_transform_as_stored_and_wide_ones_are_bytes():
    config = {"source": {"type": "npy", "path": write("a.npy", RAW)}, "loader": {"workers": 0}}
    as_bits = pipelines.on_fields(lambda raw: raw.view(np.int16), "data")
    (batch,) = pipelines.build(config, transforms=[as_bits])
    assert torch.equal(batch["data"].view(torch.bfloat16), VALUES)
    assert column(npy(np.frombuffer(b"0123456789abcdef", "V16")), "data") == [b"0123456789abcdef"]


@pytest.mark.skipif(np.dtype(np.longdouble).itemsize == 8, reason="it is float64 here")
def test_long_doubles_are_rounded_only_by_a_cast():
    thirds = np.ones(2, np.longdouble) / 3
    (batch,) = npy(thirds)
    assert (batch["data"] == thirds).all()
    assert column(npy(thirds, {"cast": {"dtype": "float64"}}), "data") == [1 / 3] * 2


@pytest.mark.parametrize("dtype", ["M8[ns]", "m8[s]"])
def test_times_are_handed_on_as_stored(dtype):
    times = np.array([1, "NaT"], dtype)
    read = npy(times).source.read(np.arange(2))["data"]
    assert (read.dtype, read.tobytes()) == (times.dtype, times.tobytes())
