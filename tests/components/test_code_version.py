import importlib
import sys

import pytest

from pipelines.components.code_version import code_version
from tests.helpers import write

FILES = {
    "recipe/__init__.py": "",
    "recipe/steps.py": """
import json, numpy
from recipe_rules import FACTOR
from . import sibling

def clean(sample):
    import recipe_late.deep
""",
    "recipe/sibling.py": "from .inner.most import *",
    "recipe/inner/most.py": "",
    "recipe/unused.py": "",
    "recipe_rules.py": "import recipe_base\nFACTOR = 1",
    "recipe_base.py": "",
    "recipe_late/deep.py": "",
    "recipe_nested.py": "",
}


@pytest.fixture
def clean(tmp_path, monkeypatch):
    for name, text in FILES.items():
        write(name, text)
    monkeypatch.syspath_prepend(tmp_path)
    yield importlib.import_module("recipe.steps").clean
    for name in [name for name in sys.modules if name.startswith("recipe")]:
        del sys.modules[name]


@pytest.mark.parametrize("name", FILES)
def test_the_version_follows_every_module_of_the_users_that_the_code_imports(name, clean):
    before = code_version(clean, ["recipe_nested.Step"])
    write(name, FILES[name] + "\nchanged = True")
    assert (code_version(clean, ["recipe_nested.Step"]) == before) == (name == "recipe/unused.py")
