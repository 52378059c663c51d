import json
import os

import numpy as np
import pytest
from helpers import Arrays, cli, column, loader_of, python, succeeded, write

import pipelines
from pipelines import ConfigError, DataError, register
from pipelines.components.discovery import import_plugins
from pipelines.components.registry import SHARDINGS, SOURCES, TRANSFORMS

SQUARES = """
from __future__ import annotations
import numpy as np
from pipelines import register

@register.source("squares")
class Squares:
    def __init__(self, size: int = 100) -> None:
        self.size = size
    def __len__(self) -> int:
        return self.size
    def read(self, indices: np.ndarray) -> dict[str, np.ndarray]:
        return {"square": indices**2}

@register.transform("jitter")
class Jitter:
    def __call__(self, sample: dict, rng: np.random.Generator) -> dict:
        return {**sample, "square": sample["square"] + rng.normal()}
"""


@pytest.fixture(autouse=True)
def _own_registry(monkeypatch):
    import_plugins([])
    for registry in (SOURCES, TRANSFORMS, SHARDINGS):
        monkeypatch.setattr(registry, "factories", dict(registry.factories))


@pytest.mark.parametrize("entry", ["[mine/squares.py]", "mine", "[squares_module]"])
def test_a_plugin_is_found_by_file_folder_or_module_and_loads_twice(entry, monkeypatch):
    write("mine/squares.py", SQUARES)
    write("lib/squares_module.py", SQUARES)
    monkeypatch.syspath_prepend("lib")
    for _ in range(2):
        loader = pipelines.load(f"plugins={entry}", "source=squares", "source.size=4")
        assert column(loader, "square") == [0, 1, 4, 9]


def test_a_plugins_options_are_checked_by_annotation():
    arguments = [f"plugins={write('p.py', SQUARES)}", "source=squares"]
    with pytest.raises(ConfigError, match=r"source\.size is 'big'"):
        pipelines.load(*arguments, "source.size=big")
    with pytest.raises(ConfigError, match='Did you mean "size"'):
        pipelines.load(*arguments, "source.sise=1")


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


def test_the_list_shows_options_defaults_origins_and_failures():
    write("mine/squares.py", SQUARES)
    write("mine/broken.py", "import no_such_module")
    write("mine/clash.py", SQUARES.replace('"squares"', '"jsonl"'))
    result = cli("action=list", "plugins=[mine]")
    assert result.returncode == 2
    for part in (
        "mine/squares.py)\n      size=100",
        "parquet  (plugins/parquet.py)",
        "pad  (built in)",
        "path=REQUIRED",
    ):
        assert part in result.stdout
    assert "broken.py failed to import: ModuleNotFoundError" in result.stderr
    assert '"jsonl" is registered twice' in result.stderr


def test_a_broken_or_missing_plugin_is_named():
    with pytest.raises(ConfigError, match=r"bad\.py failed to import: ZeroDivisionError.*line 2"):
        pipelines.load(f"plugins={write('bad.py', chr(10) + '1 / 0')}", "source=synthetic")
    with pytest.raises(ConfigError, match=r"nothing\.py does not exist"):
        pipelines.load("plugins=nothing.py", "source=synthetic")


def test_a_name_is_given_out_once_but_a_cell_may_run_again():
    for _ in range(2):
        register.source("mine")(Arrays)
    with pytest.raises(ConfigError, match='"tsv" is registered twice'):
        register.source("tsv")(Arrays)


class Returns:
    def __init__(self, result):
        self.result = result

    def __len__(self):
        return 2

    def read(self, indices):
        return self.result


def test_a_source_that_returns_too_few_items_is_caught():
    with pytest.raises(DataError, match='returned 1 items in "x" for 2 indices'):
        list(loader_of(Returns({"x": [1]})))
    with pytest.raises(ConfigError, match="returned list"):
        list(loader_of(Returns([1, 2])))


def test_batches_never_share_a_plugins_memory():
    own = np.zeros((2, 3))

    def add_one(sample):
        sample["y"] += 1
        return sample

    loader = pipelines.build(
        {"loader": {"workers": 0}}, source=Returns({"x": own, "y": list(own)}), transforms=[add_one]
    )
    (batch,) = loader
    batch["x"] += 1
    assert batch["y"].sum() == batch["x"].sum() == 6
    assert not own.any()


def test_a_plugins_own_attributes_are_not_taken_for_optional_members():
    source = Arrays(ids=[[1], [1, 2]], label=[0, 1])
    source.wrapped = source.lengths = source.column = source.origins = np.zeros(2)
    loader = loader_of(source, {"pad": {}}, max_tokens=4, balance="label", with_index=True)
    assert sorted(column(list(loader), "_index")) == [0, 1]
    assert loader.source is source
