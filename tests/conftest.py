import os
from pathlib import Path

import pytest

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for news
os.environ["AWS_EC2_METADATA_DISABLED"] = "true"  # or a search for credentials would end there
# Ray reads these when it is imported. With the second it binds to loopback, on any system.
os.environ |= {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}


pytest_plugins = [
    f"tests.support.{name}"
    for name in ("cached_pictures", "cluster", "command_line", "plugins", "stores", "virtual_time")
]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """The longest go first, or one worker would still be at them when the other has finished."""
    for item in items:
        if "cluster" in item.fixturenames:
            item.add_marker("cluster")
    items.sort(key=lambda item: not ("benchmarks" in item.name or "trainers" in item.path.name))
    items.sort(key=lambda item: "cluster" in item.fixturenames)  # it changes the whole process


@pytest.fixture(autouse=True)
def isolated(tmp_path, tmp_path_factory, monkeypatch):
    """Each test runs alone in an empty folder, with a cache outside it."""
    monkeypatch.setenv("PIPELINES_CACHE", str(tmp_path_factory.getbasetemp() / "cache"))
    for name in ("RANK", "WORLD_SIZE", "LOCAL_RANK", "LOCAL_WORLD_SIZE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cache(tmp_path_factory, monkeypatch):
    """A cache folder that no other test has used."""
    folder = tmp_path_factory.mktemp("cache")
    monkeypatch.setenv("PIPELINES_CACHE", str(folder))
    return folder


@pytest.fixture
def public():
    """Files written by other people, which are not part of this repository."""
    if not os.environ.get("PIPELINES_TEST_DATA"):
        pytest.skip("PIPELINES_TEST_DATA is not set")
    return Path(os.environ["PIPELINES_TEST_DATA"])
