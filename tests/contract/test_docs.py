import io
import json
import os
import re
import runpy
import shlex
from contextlib import redirect_stdout
from pathlib import Path

import jsonschema
import pytest
import yaml

import pipelines
from docs import generate
from pipelines.components.discovery import import_plugins
from pipelines.components.registry import BY_TITLE
from pipelines.components.shipped import is_shipped
from pipelines.reference.entries import all_entries
from tests.helpers import ROOT, python, succeeded, torchrun, write
from tests.support.guide_files import WRITERS

README = ROOT / "README.md"
GUIDES = [ROOT / "docs/getting-started.md", *sorted(ROOT.glob("docs/guides/*.md"))]
REFERENCE = sorted(ROOT.glob("docs/reference/*.md"))
PAGES = sorted({*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "plugins/README.md"})
BUCKET = "s3://my-bucket"


def blocks(text, language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)


def name_of(block):
    named = re.match(r"# (\w+\.(?:py|yaml))\n", block)
    return named and named[1]


def paths_in(tree):
    """Each line of a folder tree has a name, and then perhaps what the file holds."""
    folders = []
    for line in tree.splitlines():
        depth, name = (len(line) - len(line.lstrip())) // 2, line.split()[0]
        folders[depth:] = [name.removeprefix(f"{BUCKET}/")]
        yield Path(*folders)


def commands_in(text):
    lines = (line for block in blocks(text, "sh") for line in block.splitlines())
    return [shlex.split(line, comments=True) for line in lines]


def run_command(act, arguments):
    """Cut short, and with `> FILE` as in a shell."""
    arguments, out = (arguments[:-2], arguments[-1]) if ">" in arguments else (arguments, None)
    brief = ["action.seconds=0.2"] * bool({"action=tune", "action=profile"} & set(arguments))
    printed = act(*arguments, *brief)
    if out:
        write(out, printed)


def run_script(path):
    """In this process, which spares importing torch, unless a trainer would change its state."""
    if ".fit(" in Path(path).read_text():
        return succeeded(python(path))
    with redirect_stdout(io.StringIO()) as printed:
        runpy.run_path(path, {"pipelines": pipelines})
    return printed.getvalue()


def run_page(text, act, needs_own_files=lambda code: False):
    """Its configs, then its scripts as one, then its commands. Gives what the scripts print."""
    for block in blocks(text, "(?:python|yaml)"):
        if name_of(block):
            write(name_of(block), block)
    for config in blocks(text, "yaml"):
        if "source" in yaml.safe_load(config) and not needs_own_files(config):
            with pipelines.build(write("block.yaml", config)) as loader:
                assert next(iter(loader))
    script = "\n".join(block for block in blocks(text, "python") if not name_of(block))
    printed = run_script(write("page.py", script))
    for program, *arguments in commands_in(text):
        if needs_own_files(" ".join(arguments)):
            continue
        if program == "pipelines":
            run_command(act, arguments)
        elif program == "torchrun":
            succeeded(torchrun(arguments[-1]))
    return printed


def test_the_readme_prints_what_it_shows(act):
    text = README.read_text()
    printed = run_page(text, act, needs_own_files=lambda code: "/data/" in code)
    assert [printed] == blocks(text, "output")


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_a_guide_runs_on_the_files_that_it_shows(page, act, own_registry, cache, request):
    text = page.read_text()
    trees = [list(paths_in(tree)) for tree in blocks(text, "text")]
    assert trees
    for paths in trees:
        WRITERS[paths[0].stem]()
        assert [path for path in paths if not path.exists()] == []
    if BUCKET in text:
        text = text.replace(BUCKET, request.getfixturevalue("s3").upload())
    run_page(text, act)


@pytest.mark.parametrize(
    "page",
    [page for page in REFERENCE if not page.read_text().startswith(generate.MARK)],
    ids=lambda page: page.stem,
)
def test_the_examples_of_the_reference_run_where_they_have_sample_data(page, act, own_registry):
    def needs_own_files(code):
        if "\n" in code:
            return not re.search("sample://|synthetic|FakeData", code)
        return re.search(r"source\.(path|root)=|my\.yaml|dataset=mine|--node|s3://", code)

    run_page(page.read_text(), act, needs_own_files)


def test_every_config_in_the_manual_and_every_preset_fits_the_schema():
    schema = json.loads((generate.FOLDER / "schema.json").read_text())
    configs = [config for page in PAGES for config in blocks(page.read_text(), "yaml")]
    configs += [path.read_text() for path in ROOT.glob("conf/dataset/*.yaml")]
    configs += [(ROOT / "conf/config.yaml").read_text()]
    parsed = [yaml.safe_load(config) for config in configs]
    for group in ("source", "transforms", "loader", "sharding", "action"):
        sections = (yaml.safe_load(path.read_text()) for path in ROOT.glob(f"conf/{group}/*.yaml"))
        parsed += [{group: {k: v for k, v in each.items() if k != "defaults"}} for each in sections]
    assert len(parsed) > 100
    validator = jsonschema.Draft7Validator(schema)
    assert [error.message for config in parsed for error in validator.iter_errors(config)] == []


def test_the_generated_reference_is_up_to_date(monkeypatch):
    import_plugins([])
    for registry in BY_TITLE.values():  # other tests have registered components of their own
        shipped = {name: each for name, each in registry.factories.items() if is_shipped(each)}
        monkeypatch.setattr(registry, "factories", shipped)
    stale = [
        name
        for name, text in generate.generated_files().items()
        if (generate.FOLDER / name).read_text() != text
    ]
    assert stale == [], "Run `make docs`."


def test_every_component_and_option_is_described():
    import_plugins([])
    entries = [entry for entry in all_entries() if is_shipped(entry.factory)]
    assert len(entries) > 60
    assert [entry.name for entry in entries if not entry.summary] == []
    lacking = [(each.name, o.name) for each in entries for o in each.options if not o.description]
    assert lacking == []


def test_the_python_api_has_every_public_name():
    described = {each.__name__ for each in generate.PYTHON_API}
    assert described - {"Loader"} == {*pipelines.__all__, *pipelines.testing.__all__} - {"testing"}
    members = {name for name in vars(pipelines.Files) if not name.startswith("_")}
    assert members == set(generate.PYTHON_API[pipelines.Files].split())


def anchors_of(page):
    prose = re.sub(r"(?ms)^```.*?^```", "", page.read_text())
    headings = re.findall(r"(?m)^#+ (.*)", prose)
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings}


def test_links_lead_to_files_and_headings():
    links = [
        (page, target, anchor)
        for page in PAGES
        for target, anchor in re.findall(r"\]\(([^)#]*)#?([^)]*)\)", page.read_text())
    ]
    assert len(links) > 100
    broken = [
        f"{os.path.relpath(page, ROOT)}: {target}#{anchor}"
        for page, target, anchor in links
        for file in [page.parent / target if target else page]
        if not file.exists() or (anchor and anchor not in anchors_of(file))
    ]
    assert broken == []


def test_the_files_that_contributing_names_exist():
    named = re.findall(r"`(\w+/[\w/.]*)`", (ROOT / "CONTRIBUTING.md").read_text())
    assert len(named) > 8
    assert [name for name in named if not (ROOT / name).exists()] == []
