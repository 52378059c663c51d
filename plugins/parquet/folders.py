"""What the names of folders say: which files are unfinished, and partition keys."""

import os
import re
from contextlib import suppress
from itertools import takewhile
from typing import Any
from urllib.parse import unquote

from pipelines import ConfigError, Context, Files


def without_hidden(context: Context, files: Files, patterns: list[str]) -> Files:
    """Writers keep bookkeeping and unfinished attempts under names that start with `_`."""
    given = {tuple(_parts(pattern)) for pattern in patterns}
    kept: list[str] = []
    loose: list[str] = []  # hidden only by their own names, and read if there is nothing else
    for location, name in zip(files.locations, files.names, strict=True):
        if not name.startswith("_") and "/_" not in name and " _" not in name:
            kept.append(location)
            continue
        # In a folder, a file's name is its path from there.
        parts, depth = _parts(location), name.count("/") + 1
        if tuple(parts[:-depth]) not in given:  # a glob says itself which files it wants
            if "_temporary" not in re.split("[/ ]", name):
                kept.append(location)
        elif not any(part.startswith("_") and "=" not in part for part in parts[-depth:-1]):
            (loose if parts[-1].startswith("_") else kept).append(location)
    kept = kept or loose
    if not kept:
        raise ConfigError(
            f"{', '.join(patterns)} has Parquet files only in folders that start with _, such as "
            f"{files.locations[0]}.\nIf they are finished, set source.path to that folder."
        )
    return files if len(kept) == len(files.locations) else Files(context, kept)


def _parts(path: str) -> list[str]:
    if "://" in path and not path.startswith("file://"):
        return path.rstrip("/").split("/")
    local = os.path.expanduser(path.removeprefix("file://"))
    return os.path.abspath(local).rstrip(os.sep).split(os.sep)


def partition_keys(locations: list[str], patterns: list[str]) -> list[dict[str, str]]:
    """For each file, the `key=value` folders below the one that holds all that was named."""
    paths = [location.replace(os.sep, "/").split("/") for location in locations]
    # A wildcard equals no name, so the common part ends before it.
    levels = zip(*map(_parts, patterns), paths[0], strict=False)
    depth = len(list(takewhile(lambda names: len(set(names)) == 1, levels)))
    pairs = ([part.split("=", 1) for part in path[depth:-1] if "=" in part] for path in paths)
    return [{unquote(key): unquote(value) for key, value in each if key} for each in pairs]


def key_values(name: str, keys: list[dict[str, str]]) -> Any:
    """Numbers if that changes none of them, as it would 007. Otherwise text."""
    import pyarrow as pa

    texts = [each.get(name) for each in keys]
    texts = [None if text == "__HIVE_DEFAULT_PARTITION__" else text for text in texts]
    known = {text for text in texts if text is not None}
    with suppress(ValueError, OverflowError):
        if known and all(str(int(text)) == text for text in known):
            return pa.array([text and int(text) for text in texts], pa.int64())
    return pa.array(texts, pa.large_string())
