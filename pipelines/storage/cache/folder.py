"""Where the cache folder is, and how an entry of it is named."""

import hashlib
import os
from pathlib import Path

import platformdirs


def cache_folder(configured: str | None) -> Path:
    folder = configured or os.environ.get("PIPELINES_CACHE")
    return Path(folder or platformdirs.user_cache_dir("pipelines")).expanduser().absolute()


def entry_path(folder: Path, section: str, kind: str, identity: bytes) -> Path:
    """Where to keep what `identity` names. Changed data replaces its entry, so none pile up."""
    return folder / section / f"{kind}-{hashlib.sha256(identity).hexdigest()[:24]}"
