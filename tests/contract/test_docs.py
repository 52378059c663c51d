import inspect
import re
import shlex
import sys
from pathlib import Path

import pytest
import yaml

import pipelines
from pipelines.cli import main
from pipelines.components.discovery import import_plugins
from pipelines.components.options import options_of
from pipelines.components.registry import BY_TITLE
from pipelines.config.settings import LoaderSettings, ShardingSettings, SubsetSettings
from pipelines.storage.settings import StorageSettings
from tests.helpers import ROOT, python, succeeded, write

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
    scripts = []
    for script in blocks(page, "python"):
        if named := re.match(r"# (\w+\.py)\n", script):
            write(named[1], script)
        else:
            scripts.append(script)
    if scripts:
        succeeded(python(write("page.py", "\n".join(scripts))))


def components():
    """Each shipped component's options with their defaults."""
    import_plugins([])
    factories = {"loader": LoaderSettings, "subsets": SubsetSettings, "sharding": ShardingSettings}
    factories["storage"] = StorageSettings
    for registry in BY_TITLE.values():
        factories |= {
            f"{registry.kind} {name}": factory
            for name, factory in registry.factories.items()
            if {ROOT / "pipelines", ROOT / "plugins"} & {*Path(inspect.getfile(factory)).parents}
        }
    return {
        name: {each.name: each.default for each in options_of(f)} for name, f in factories.items()
    }


def test_every_component_and_option_is_documented():
    manual = "".join(page.read_text() for page in PAGES)
    names = {
        word for name, options in components().items() for word in (*options, *name.split()[1:])
    }
    assert {
        name for name in names if not re.search(rf"[`.=]{name}[`=]|## .*\b{name}\b", manual)
    } == set()


def option_tables():
    """The words that say whose each table of options is, and its rows' names and defaults."""
    for page in PAGES:
        for section in re.split(r"(?m)^#+ ", page.read_text()):
            heading = section.partition("\n")[0].lower().split()
            for owner, rows in re.findall(
                r"\| Option(?: of `(\w+)`)? \| Default .*\n.*\n((?:\|.*\n)+)", section
            ):
                cells = [
                    [re.findall("`(.*?)`", cell) for cell in row.split("|")[1:3]]
                    for row in rows.splitlines()
                ]
                yield [owner] if owner else heading, cells


def test_the_tables_of_options_agree_with_the_registry():
    known, compared = components(), 0
    for owners, rows in option_tables():
        options = next(own for name, own in known.items() if name.split()[-1] in owners)
        for names, defaults in rows:
            names = [name.removeprefix("sharding.") for name in names if name != "sharding.type"]
            assert set(names) <= options.keys(), owners
            for name, default in zip(
                names, defaults if len(defaults) == len(names) else (), strict=False
            ):
                assert yaml.safe_load(default) == options[name], (owners, name)
                compared += 1
    assert compared > 40


def test_the_commands_in_the_manual_run(monkeypatch):
    """Those that need none of the reader's own files, cut short."""
    write("my.yaml", blocks(ROOT / "README.md", "yaml")[0])
    lines = (line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines())
    commands = [shlex.split(line, True)[2:] for line in lines if line.startswith("python run.py")]
    own_files = re.compile(r"source\.(path|root)=|dataset=mine|--node")
    commands = [each for each in commands if not own_files.search(" ".join(each))]
    assert len(commands) > 10
    for arguments in commands:
        brief = ["action.seconds=0.2"] * bool({"action=tune", "action=profile"} & set(arguments))
        monkeypatch.setattr(sys, "argv", ["run.py", *arguments, *brief])
        with pytest.raises(SystemExit, match=r"^0$"):
            main()


def test_links_lead_to_files():
    targets = [
        page.parent / target
        for page in PAGES
        for target in re.findall(r"\]\(([^)#]+)", page.read_text())
    ]
    assert targets
    assert [target for target in targets if not target.exists()] == []
