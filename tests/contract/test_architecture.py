"""The rules of docs/internals.md that import-linter cannot hold."""

import ast
import re
from collections import Counter

import pytest

from tests.helpers import ROOT

PACKAGE, PLUGINS = ROOT / "pipelines", ROOT / "plugins"
MODULES = sorted([*PACKAGE.rglob("*.py"), *PLUGINS.rglob("*.py")])

FILE_ACCESS = re.compile(
    r"open|(io|gzip)\.(open|FileIO)|(pathlib|glob|shutil|mmap|tempfile)(\..*)?"
    r"|os\.(?!(sep(\.join)?|pathsep|SEEK_END|getpid|path|fs..code|environ.*)$)(?!path\.).*"
    r"|os\.path\.(?!(join|split|splitext|basename|dirname|relpath|abspath|isabs|expanduser)$).*"
    r"|numpy\.(fromfile|memmap)|pyarrow\.(memory_map|OSFile)|pipelines\.system.*"
)
SYSTEM_SPECIFIC = re.compile(
    r"(ctypes|resource|fcntl|msvcrt|platform)(\..*)?|sys\.platform|os\.name|mmap\.(MAP|MADV|PROT)_.*"
    r"|os\.(fork|register_at_fork|pread|preadv|pwrite|sysconf|memfd_create|posix_.*|sched_.*|O_BINARY)"
    r"|socket\.(AF_UNIX|send_fds|recv_fds)|multiprocessing\.reduction.*"
)


def names_used(text):
    """Imports, and dotted names that start at an import or at a built-in function."""
    tree, meaning = ast.parse(text), {"open": "open", "eval": "eval"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Import | ast.ImportFrom):
            prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
            meaning |= {each.asname or each.name: prefix + each.name for each in node.names}
    used = set(meaning.values()) - {"open", "eval"}
    for node in ast.walk(tree):
        if isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            first, *rest = ast.unparse(node).split(".")
            if first in meaning and all(map(str.isidentifier, rest)):
                used.add(".".join([meaning[first], *rest]))
    return used


def offences(pattern, paths):
    used = ((path, name) for path in paths for name in names_used(path.read_text()))
    return [f"{path.relative_to(ROOT)}: {name}" for path, name in used if pattern.fullmatch(name)]


@pytest.mark.parametrize(
    "code",
    [
        "open('a')",
        "import os\nos.stat('a')",
        "import os\nos.path.getsize('a')",
        "from os.path import isdir",
        "from pathlib import Path",
        "import numpy as np\nnp.memmap('a')",
    ],
)
def test_the_rule_on_files_notices(code):
    assert any(map(FILE_ACCESS.fullmatch, names_used(code)))


def test_no_source_or_plugin_opens_stats_or_lists_a_file():
    """tests/storage/test_store.py shows that the libraries which they call do not either."""
    folders = {PACKAGE / "sources", PACKAGE / "decoders", PLUGINS}
    found = offences(FILE_ACCESS, [path for path in MODULES if folders & {*path.parents}])
    # HDF5 seeks the parts of a virtual dataset beside the real file, and the plugin must too.
    assert found == ["plugins/hdf5/links.py: os.path.realpath"]


def test_only_system_knows_what_differs_between_operating_systems():
    inside = [path for path in MODULES if PACKAGE / "system" in path.parents]
    assert offences(SYSTEM_SPECIFIC, inside)
    assert offences(SYSTEM_SPECIFIC, [path for path in MODULES if path not in inside]) == []


def test_the_package_neither_mocks_nor_evaluates():
    assert offences(re.compile(r"eval|unittest.*"), MODULES) == []


def test_few_modules_lie_loose():
    assert len(list(PACKAGE.glob("*.py"))) <= 6


def test_no_two_classes_share_a_name():
    nodes = (node for path in MODULES for node in ast.walk(ast.parse(path.read_text())))
    names = Counter(node.name.lstrip("_") for node in nodes if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1] == []


def test_a_file_of_tests_lies_where_its_module_or_folder_does():
    strays = []
    for path in (ROOT / "tests").rglob("test_*.py"):
        place = path.relative_to(ROOT / "tests").with_name(path.stem.removeprefix("test_"))
        tested = (ROOT if place.parts[0] == "plugins" else PACKAGE) / place
        if not (
            place.parts[0] == "contract" or tested.is_dir() or tested.with_suffix(".py").exists()
        ):
            strays.append(path)
    assert strays == []


def test_the_page_names_files_that_exist_and_every_folder():
    page = (ROOT / "docs/architecture.md").read_text()
    named = set(re.findall(r"`([\w/]+(?:\.py|/))`", page))
    assert [
        name for name in named if not ((PACKAGE / name).exists() or (ROOT / name).exists())
    ] == []
    assert {f"{path.parent.name}/" for path in PACKAGE.glob("*/__init__.py")} <= named
