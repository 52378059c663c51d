"""Tells when a plugin's code has changed, so that what it made is not served from a cache."""

import hashlib
import inspect
from pathlib import Path
from typing import Any


def definition_of(component: Any) -> Any:
    """The function or class behind a partial, a method or an instance."""
    component = getattr(component, "func", component)
    if inspect.ismethod(component):
        return component.__func__
    return component if inspect.isfunction(component) else type(component)


def code_version(component: Any) -> str | None:
    """A digest of the file that defines it. A notebook's code has none."""
    try:
        file = inspect.getfile(definition_of(component))
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    except (TypeError, OSError):
        return None
