"""Where the shipped `conf/` and `plugins/` folders lie, and where a component comes from."""

import sys
from collections.abc import Callable
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

_PACKAGE = Path(__file__).resolve().parents[1]


def shipped_folder(name: str) -> Path:
    """Inside the package when installed from a wheel, and beside it in a checkout."""
    inside = _PACKAGE / name
    return inside if inside.is_dir() else _PACKAGE.parent / name


def is_shipped(factory: Callable[..., Any]) -> bool:
    file = getattr(sys.modules.get(factory.__module__), "__file__", None)
    folders = _PACKAGE, shipped_folder("plugins")
    return file is not None and any(map(Path(file).resolve().is_relative_to, folders))


def origin_of(factory: Callable[..., Any]) -> str:
    package = factory.__module__.partition(".")[0]
    file = getattr(sys.modules.get(factory.__module__), "__file__", None)
    if package == "pipelines" or file is None:
        return "built in" if package == "pipelines" else package
    if Path(file).is_relative_to(shipped := shipped_folder("plugins")):
        return f"plugins/{Path(file).relative_to(shipped).parts[0]}"
    installed = packages_distributions().get(package)
    return f"{factory.__module__}, from {installed[0]}" if installed else str(file)
