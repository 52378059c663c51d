"""Tells when a plugin's code has changed, so that what it made is not served from a cache."""

import hashlib
import inspect
from pathlib import Path
from typing import Any


def code_version(definition: Any) -> str | None:
    """A digest of the file that defines a class or function. A notebook's code has none."""
    try:
        return hashlib.sha256(Path(inspect.getfile(definition)).read_bytes()).hexdigest()
    except (TypeError, OSError):
        return None
