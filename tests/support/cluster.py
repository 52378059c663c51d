"""Fixtures and components for loaders whose workers are Ray actors."""

import os
import time
from pathlib import Path

import pytest

import pipelines
from tests.support.ray_cluster import ray_cluster


@pytest.fixture(scope="session")
def cluster_backend():
    with ray_cluster() as running:
        running.add("a", cpus=2)
        running.add("b", cpus=2)
        yield running


@pytest.fixture
def cluster(cluster_backend):
    """The nodes a and b, with 2 CPUs each. Two actors spread over both."""
    yield cluster_backend
    for name in cluster_backend.nodes.keys() - {"a", "b"}:
        cluster_backend.remove(name)
    import ray

    if ray.is_initialized():
        until(lambda: sum(node["Alive"] for node in ray.nodes()) == 3, "A node is left")
        until(lambda: ray.available_resources().get("CPU") == 4, "An actor is left")


def until(condition, failure="It did not happen"):
    deadline = time.monotonic() + 90
    while not condition():
        assert time.monotonic() < deadline, failure
        time.sleep(0.05)


def on_actors(config, *overrides, ray=None, **objects):
    """The tests' transforms tell where they ran, so their batches are not compared unless asked."""
    loader = {"mode": "ray", "workers": 2, "progress": False}
    loader["ray"] = {"compare": False} | (ray or {})
    config = config | {"loader": loader | config.get("loader", {})}
    return pipelines.build(config, *overrides, **objects)


def inline(config, *overrides, **objects):
    with on_actors(config, *overrides, "loader.workers=0", **objects) as loader:
        return list(loader)


def counting(size, batch_size=4, **options):
    source = {"type": "synthetic", "size": size}
    return {"source": source, "loader": {"batch_size": batch_size, **options}}


def with_maker(sample):
    """A transform that tells who ran it."""
    return sample | {"node": os.environ.get("NODE", "trainer"), "pid": os.getpid()}


def makers_of(batch):
    return batch["node"][0], int(batch["pid"][0])


def batches_of_all(loader, count):
    """Goes through epochs until so many actors have made a batch, and gives their makers."""
    seen = set()

    def has_seen_all():
        seen.update(map(makers_of, loader))
        return len(seen) >= count

    until(has_seen_all)
    return seen


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False
