import os
import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile
from pathlib import Path

import pytest

from pipelines import ConfigError
from tests.helpers import ROOT, python, succeeded, write
from tests.support.loaders import read


@pytest.mark.parametrize(("kind", "module"), [("parquet", "pyarrow"), ("hdf5", "h5py")])
def test_a_missing_library_names_its_extra(kind, module, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ConfigError, match=rf"batch-pipelines\[{kind}\]"):
        read(kind, ".")


def run(*command, **options):
    return succeeded(subprocess.run(command, capture_output=True, text=True, **options))


@pytest.fixture
def checkout():
    """A git repository of the working tree."""
    for name in ("pipelines", "conf", "plugins"):
        shutil.copytree(
            ROOT / name, f"checkout/{name}", ignore=shutil.ignore_patterns("__pycache__")
        )
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "checkout")
    identity = ["-c", "user.name=test", "-c", "user.email=test@localhost"]
    for command in (["init"], ["add", "."], [*identity, "commit", "-m", "All"]):
        run("git", *command, cwd="checkout")
    return Path("checkout").resolve()


def installed_command_runs(target):
    """Installs into a new environment that borrows only the dependencies of this one."""
    venv.create("env", symlinks=True)
    (packages,) = Path("env").resolve().glob("lib/*/site-packages")
    install = ["--python", "env/bin/python", "install", "--no-deps", "--no-build-isolation"]
    write(packages / "borrowed.pth", sysconfig.get_path("purelib"))
    succeeded(python("-m", "pip", *install, "--ignore-installed", target))
    shutil.rmtree("checkout")
    os.mkdir("elsewhere")
    output = run("../env/bin/pipelines", "dataset=en_hi", cwd="elsewhere")
    where = run(
        "../env/bin/python", "-c", "import pipelines; print(pipelines.__file__)", cwd="elsewhere"
    )
    assert "jsonl  (plugins/jsonl.py)" in run(
        "../env/bin/pipelines", "action=list", cwd="elsewhere"
    )
    assert (packages / "pipelines/cli/pages/style.css").is_file()
    assert where.startswith(str(packages))
    assert not os.listdir("elsewhere")
    return "[32, 128] int32" in output


def test_the_wheel_holds_one_package_and_runs_from_another_folder(checkout):
    succeeded(python("-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", checkout))
    (wheel,) = Path("dist").glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info/" not in name} == {"pipelines"}
    assert installed_command_runs(wheel)


def test_an_install_from_a_git_url_runs_from_another_folder(checkout):
    assert installed_command_runs(f"git+{checkout.as_uri()}")
