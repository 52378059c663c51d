import gc
import os
import sys

import pytest

from pipelines import ConfigError
from tests.helpers import column, free_port, write
from tests.support.cluster import counting, on_actors


@pytest.fixture
def unconnected(monkeypatch):
    """Starting a cluster, or trying an address for minutes, would fail the test."""
    import ray

    ray.shutdown()
    monkeypatch.setattr(ray, "init", lambda *_, **__: pytest.fail("ray.init was called"))


@pytest.mark.parametrize(
    ("address", "message"),
    [
        ("", "there is no Ray cluster to join"),
        ("local", "there is no Ray cluster to join"),
        ("127.0.0.1:{port}", r"at RAY_ADDRESS=127.0.0.1:\d+: .*refused"),
        ("ray://127.0.0.1:{port}", "Ray Client is not supported"),
        ("http://127.0.0.1:{port}", "not the HOST:PORT of a head node"),
        ("127.0.0.1", "not the HOST:PORT of a head node"),
    ],
)
def test_no_cluster_is_an_error_and_none_is_started(unconnected, monkeypatch, address, message):
    monkeypatch.setenv("RAY_ADDRESS", address.format(port=free_port()))
    loader = on_actors(counting(8))
    assert len(loader) == 2
    with pytest.raises(ConfigError, match=message + r".*\nStart one with `ray start --head`"):
        list(loader)


def test_ray_is_needed_only_where_there_are_workers(monkeypatch):
    monkeypatch.setitem(sys.modules, "ray", None)
    assert column(on_actors(counting(8, workers=0)), "value") == list(range(8))
    with pytest.raises(ConfigError, match=r"pip install \"batch-pipelines\[ray\]\""):
        on_actors({"source": {"type": "npy", "path": "absent"}})


def test_a_forked_worker_collects_none_of_rays_objects(cluster):
    class Garbage:
        """Stands for an actor's handle, whose end would be sent over the parent's connection."""

        def __del__(self):
            write(f"collected-by/{os.getpid()}", "")

    with on_actors(counting(4, workers=1)) as loader:
        list(loader)
    gc.disable()
    try:
        cycle = Garbage()
        cycle.itself = cycle
        del cycle
        config = counting(4, workers=1, mode="process")
        with on_actors(config, collate=lambda _: gc.collect()) as loader:
            list(loader)
    finally:
        gc.enable()
    gc.collect()
    assert os.listdir("collected-by") == [str(os.getpid())]
