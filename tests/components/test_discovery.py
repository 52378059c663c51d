import json
import os

import pytest

import pipelines
from pipelines import ConfigError
from tests.helpers import cli, column, python, succeeded, write
from tests.support.plugins import SQUARES

pytestmark = pytest.mark.usefixtures("own_registry")


@pytest.mark.parametrize("entry", ["[mine/squares.py]", "mine", "[squares_module]"])
def test_a_plugin_is_found_by_file_folder_or_module_and_loads_twice(entry, monkeypatch):
    write("mine/squares.py", SQUARES)
    write("lib/squares_module.py", SQUARES)
    monkeypatch.syspath_prepend("lib")
    for _ in range(2):
        loader = pipelines.load(f"plugins={entry}", "source=squares", "source.size=4")
        assert column(loader, "square") == [0, 1, 4, 9]


def test_the_command_line_uses_plugins_only_when_told():
    write("plugins/squares.py", SQUARES)
    arguments = ["source=squares", "transforms=jitter", "action.json=true"]
    assert cli(*arguments).returncode == 2
    summary = json.loads(succeeded(cli(*arguments, "plugins=[plugins]")))
    assert (summary["samples"], summary["mode"]) == (100, "process")
    assert os.listdir("plugins") == ["squares.py"]
    assert summary["fields"] == {"square": {"shape": [32], "dtype": "float64"}}


PROJECT = """
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"
[project]
name = "packaged-squares"
version = "1"
[project.entry-points."pipelines.plugins"]
squares = "packaged_squares"
"""


def test_an_installed_package_is_found_by_its_entry_point():
    write("project/packaged_squares/__init__.py", SQUARES)
    write("project/pyproject.toml", PROJECT)
    offline = ["--no-index", "--no-deps", "--no-build-isolation"]
    succeeded(python("-m", "pip", "install", *offline, "--target", "site", "./project"))
    site = {"PYTHONPATH": os.path.abspath("site")}
    assert "100 in 1 epoch" in succeeded(cli("source=squares", env=site))
    listing = succeeded(cli("action=list", env=site))
    assert "squares  (packaged_squares, from packaged-squares)" in listing


SPAWNING = """
import multiprocessing, pipelines
if __name__ == "__main__":
    multiprocessing.set_start_method("spawn")
    for source in (["source=squares"], ["source=jsonl", "source.path=a.jsonl"]):
        arguments = ["plugins=[p.py]", *source, "transforms=jitter", "loader.mode=process"]
        spawned, inline = (pipelines.load(*arguments, f"loader.workers={n}") for n in (1, 0))
        print(all(a["square"].equal(b["square"]) for a, b in zip(spawned, inline, strict=True)))
"""


def test_plugin_files_work_under_spawned_workers():
    write("p.py", SQUARES)
    write("a.jsonl", '{"square": 1}\n' * 40)
    assert succeeded(python(write("main.py", SPAWNING))).split() == ["True", "True"]


def test_a_broken_or_missing_plugin_is_named():
    with pytest.raises(ConfigError, match=r"bad\.py failed to import: ZeroDivisionError.*line 2"):
        pipelines.load(f"plugins={write('bad.py', chr(10) + '1 / 0')}", "source=synthetic")
    with pytest.raises(ConfigError, match=r"nothing\.py does not exist"):
        pipelines.load("plugins=nothing.py", "source=synthetic")
