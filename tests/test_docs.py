import dataclasses
import inspect
import re

import pytest
from helpers import ROOT, python, succeeded, write

import pipelines
from pipelines.config.settings import LoaderSettings, ShardingSettings
from pipelines.registry import SHARDINGS, SOURCES, TRANSFORMS

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if blocks(page, "(?:python|yaml)")], ids=lambda page: page.name
)
def test_the_code_on_a_page_runs(page):
    for config in blocks(page, "yaml"):
        with pipelines.build(write("my.yaml", config)) as loader:
            assert next(iter(loader))
    for script in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", script):
            write(named[1], script)
        else:
            succeeded(python("-c", script))


def test_every_option_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    built_in = [
        factory
        for registry in (SOURCES, TRANSFORMS, SHARDINGS)
        for factory in registry.factories.values()
        if factory.__module__.startswith("pipelines.")
    ]
    options = {name for factory in built_in for name in inspect.signature(factory).parameters}
    options |= {
        f.name for kind in (LoaderSettings, ShardingSettings) for f in dataclasses.fields(kind)
    }
    assert {name for name in options if not re.search(rf"[`.]{name}`", manual)} == {"context"}


def test_links_lead_to_files():
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^)#]+)", page.read_text())
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []
