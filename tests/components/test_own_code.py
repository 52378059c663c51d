import os
import shutil

from pipelines.components.own_code import original_path
from tests.helpers import python, succeeded, write

COLLECT = """
import pickle, sys
sys.path.insert(0, "lib")
import single, space.inner
from pipelines.components.own_code import own_modules
modules = own_modules()
pickle.dump(modules, open("modules", "wb"))
print(*sorted(each.name for each in modules))
"""
USE = """
import os, pathlib, pickle
from pipelines.components.own_code import make_importable
def copy(module, folder=pathlib.Path("copies").absolute()):
    module.write_to(folder)
    return module.place_within(folder)

make_importable(pickle.load(open("modules", "rb")), copy)
import single, space.inner
print(single.late(), space.inner.VALUE, os.path.relpath(single.__file__))
"""


def test_equal_files_are_used_where_they_lie_and_others_are_copied():
    write("lib/single.py", "def late():\n    from package import deep\n    return deep.VALUE")
    write("lib/package/__init__.py", "")
    write("lib/package/deep.py", "from .deeper import VALUE")
    write("lib/package/deeper.py", "VALUE = 1")
    write("lib/space/inner.py", "VALUE = 2")
    write("lib/unused.py", "")
    assert succeeded(python("-B", "-c", COLLECT)).split() == ["package", "single", "space"]
    assert succeeded(python("-c", USE)).split() == ["1", "2", "lib/single.py"]

    write("lib/package/deeper.py", "VALUE = 'edited since'")
    shutil.move("lib", "installed")
    found = succeeded(python("-c", USE, env={"PYTHONPATH": os.path.abspath("installed")}))
    assert found.split() == ["1", "2", "installed/single.py"]

    shutil.rmtree("installed")
    *values, copy = succeeded(python("-c", USE)).split()
    assert (values, copy[:7]) == (["1", "2"], "copies/")
    assert original_path(copy) == os.path.abspath("lib/single.py")
