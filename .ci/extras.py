"""Installs the package with each of its extras, as a user would today, and runs a small job.

The dev tools hold some libraries back, and bring others that an extra may lack. So each extra gets
an environment of its own, which shares only torch with the one that runs this script.

    python .ci/extras.py [EXTRA ...]
"""

import os
import subprocess
import sys
import sysconfig
import tempfile
import tomllib
import venv
from importlib.metadata import distributions
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
JOBS = ROOT / ".ci/extra_jobs"
# Torch, and the large libraries that only it needs.
SHARED = {"torch", "triton", "sympy", "mpmath", "networkx"}


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = sys.argv[1:] or [name for name in project["optional-dependencies"] if name != "dev"]
    if missing := [name for name in extras if not job_of(name).is_file()]:
        sys.exit(f"The extra {missing[0]} has no job. Write {job_of(missing[0])}.")
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        run(sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", folder, cwd=ROOT)
        (wheel,) = folder.glob("*.whl")
        core = new_environment(folder / "core")
        link_torch_into(core)
        install(folder / "core", wheel)
        for name in extras:
            own = folder / f"with-{name}"
            (new_environment(own) / "core.pth").write_text(str(core))
            install(own, f"{wheel}[{name}]")
            print(f"{name}: {', '.join(installed_in(own))}", flush=True)
            (work := own / "work").mkdir()
            run(own / "bin/python", job_of(name), cwd=work, PIPELINES_CACHE=str(own / "cache"))


def job_of(extra: str) -> Path:
    return JOBS / f"with_{extra.replace('-', '_')}.py"


def new_environment(folder: Path) -> Path:
    venv.create(folder, symlinks=True)
    return packages_of(folder)


def packages_of(folder: Path) -> Path:
    return Path(sysconfig.get_path("purelib", "venv", {"base": str(folder)}))


def link_torch_into(packages: Path) -> None:
    for each in distributions(path=[sysconfig.get_path("purelib")]):
        name = each.name.replace("_", "-").lower()
        if name in SHARED or name.startswith(("nvidia-", "cuda-")):
            for entry in {file.parts[0] for file in each.files or ()} - {"..", "__pycache__"}:
                if not (packages / entry).exists():
                    (packages / entry).symlink_to(each.locate_file(entry))


def install(folder: Path, requirement: object) -> None:
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python"]
    run(*pip, "install", "-q", "--no-compile", requirement, cwd=folder)


def installed_in(folder: Path) -> list[str]:
    found = distributions(path=[str(packages_of(folder))])
    return sorted(f"{each.name} {each.version}" for each in found)


def run(*command: object, cwd: Path, **variables: str) -> None:
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    words = list(map(str, command))
    if subprocess.run(words, cwd=cwd, env=environment | variables).returncode:
        sys.exit(f"Failed: {' '.join(words)}")


if __name__ == "__main__":
    main()
