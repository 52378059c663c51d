"""What a machine has installed, as far as that bears on the batches."""

import hashlib
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

from pipelines.components.shipped import shipped_folder
from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice

_OURS = "batch-pipelines"
_LIBRARIES = ("numpy", "torch", "pillow", "simplejpeg", "av", "soundfile", "soxr")


@cache
def installed() -> dict[str, str]:
    """Plain values, which any release can read."""
    package, plugins = Path(__file__).resolve().parents[2], shipped_folder("plugins")
    files = (file for file in package.rglob("*.py") if plugins not in file.parents)  # those travel
    digests = sorted(hashlib.sha256(file.read_bytes()).digest() for file in files)
    found = {_OURS: hashlib.sha256(b"".join(digests)).hexdigest()}
    for name in _LIBRARIES:
        try:
            found[name] = version(name).partition("+")[0]  # a build for CPUs gives the same
        except PackageNotFoundError:
            continue
    return found


def require_same_software(theirs: dict[str, str], node: str, told: set[str]) -> None:
    """Other versions of libraries are only `told` of, since most give the same batches."""
    ours = installed()
    if theirs[_OURS] != ours[_OURS]:
        raise ConfigError(
            f"The Ray node {node} has other code of {_OURS} than this machine.\n"
            "Install the same release on every node."
        )
    for name in sorted(ours.keys() & theirs.keys() - told):
        if ours[name] != theirs[name]:
            told.add(name)
            notice(
                f"The Ray node {node} has {name} {theirs[name]}, and this machine {ours[name]}, so "
                "batches may differ in their last bits.\nInstall the same version on every node.",
                any_rank=True,
            )
