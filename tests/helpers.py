import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image

import pipelines

ROOT = Path(__file__).resolve().parent.parent


def loader_of(source, transforms=None, sharding=None, seed=0, split="train", **options):
    """A quiet, inline loader. `source` is a config section or a live source."""
    config = {
        "seed": seed,
        "split": split,
        "transforms": transforms,
        "sharding": sharding,
        "loader": {"workers": 0, "progress": False, **options},
    }
    if type(source) is dict:
        return pipelines.build({**config, "source": source})
    return pipelines.build(config, source=source)


def numbers(size, **options):
    return loader_of({"type": "synthetic", "size": size}, **options)


def values(batches, field="value"):
    return [batch[field].tolist() for batch in batches]


def column(batches, field):
    """One field of all batches, as plain values."""
    parts = [batch[field] for batch in batches]
    return [item for part in parts for item in (part if isinstance(part, list) else part.tolist())]


def assert_same_batches(first, second):
    assert len(first) == len(second) > 0
    for one, other in zip(first, second, strict=True):
        assert list(one) == list(other)
        for name, value in one.items():
            if isinstance(value, torch.Tensor):
                assert value.dtype == other[name].dtype
                assert torch.equal(value, other[name])
            else:
                assert value == other[name]


def write(path, content):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        if path.suffix == ".npy":
            np.save(path, content)
        else:
            Image.fromarray(content).save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return str(path)


def noise(height, width, seed=0):
    return np.random.default_rng(seed).integers(0, 256, (height, width, 3), np.uint8)


def python(*arguments, env=None, timeout=240, **options):
    return subprocess.run(
        [sys.executable, *map(str, arguments)],
        capture_output=True,
        text=True,
        env={**os.environ, **(env or {})},
        timeout=timeout,
        **options,
    )


def cli(*arguments, **options):
    return python(ROOT / "run.py", *arguments, **options)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def on_loopback():
    """Variables that keep distributed libraries on this machine."""
    interface = socket.if_nameindex()[0][1]
    return {
        "GLOO_SOCKET_IFNAME": interface,
        "MASTER_ADDR": "127.0.0.1",
        "MASTER_PORT": str(free_port()),
    }


def torchrun(*arguments, env=None, ranks=2, **options):
    place = ["--nproc-per-node", ranks, "--master-addr", "127.0.0.1", "--master-port", free_port()]
    return python(
        "-m",
        "torch.distributed.run",
        *place,
        *arguments,
        env=on_loopback() | (env or {}),
        **options,
    )


def succeeded(result):
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-6000:]
    return result.stdout


class Arrays:
    """A source over columns in memory, as a plugin would write it."""

    def __init__(self, **columns):
        self.columns = columns
        self.asked = []

    def __len__(self):
        return len(next(iter(self.columns.values())))

    def read(self, indices):
        self.asked += indices.tolist()
        return {name: [items[at] for at in indices] for name, items in self.columns.items()}
