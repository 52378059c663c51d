"""Where the shipped `conf/` and `plugins/` folders lie."""

import sys
from collections.abc import Callable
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
