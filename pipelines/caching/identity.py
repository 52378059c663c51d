"""Names the file of a cache step after its data and the steps before it."""

import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pipelines.errors import ConfigError, DataError
from pipelines.protocols import Context, Source, Work, work_of
from pipelines.storage.cache import entry_path
from pipelines.storage.files import Files
from pipelines.storage.listing import list_files

# Raise it when a built-in source or transform, or the form of a record, gives other bytes.
_VERSION = 1
_LIBRARIES = ("numpy", "pillow", "simplejpeg", "torch")

Component = tuple[Any, Mapping[str, Any] | None]
"""An object with its options from the config, or None if the user made it."""


def records_path(
    source: Component, steps: list[Component], key: str | None, context: Context
) -> Path:
    """What the same recipe made of older data, or with older code, is removed."""
    data, options = source
    if options is None and key is None and not hasattr(data, "fingerprint"):
        raise ConfigError(
            f"The cache step cannot tell this {type(data).__name__} from another.\n"
            "Name its contents with transforms.cache.key=NAME, or give it a fingerprint method."
        )
    parts = [source, *steps]
    places = [os.path.abspath(text) for text in _texts(options) if os.path.exists(text)]
    recipe: list[Any] = [key, context.split, places]
    recipe += [(type(part).__qualname__, given) for part, given in parts]
    data_version = _version_of(data)
    recipe += [*map(version, _LIBRARIES), data_version if options is None else None]
    contents = [_VERSION, len(data), data_version]
    contents += [
        _surroundings(*part, context.cache_dir)
        for part in parts
        if work_of(part[0]) is Work.UNKNOWN
    ]

    family = entry_path(context.cache_dir, "steps", "samples", ascii(recipe).encode())
    path = family.with_suffix("." + hashlib.sha256(ascii(contents).encode()).hexdigest()[:16])
    for outdated in set(family.parent.glob(f"{family.name}.*")) - {path}:
        with suppress(OSError):
            outdated.unlink()
    return path


def _version_of(source: Source) -> Any:
    method = getattr(source, "signature", None) or getattr(source, "fingerprint", None)
    return method() if method else None


def _surroundings(plugin: Any, options: Mapping[str, Any] | None, cache_dir: Path) -> list[Any]:
    """A plugin's code, and the state of the files that its options name."""
    found: list[Any] = []
    with suppress(TypeError, OSError):  # code typed into a notebook has no file
        found.append(hashlib.sha256(Path(inspect.getfile(type(plugin))).read_bytes()).hexdigest())
    for text in _texts({name: value for name, value in (options or {}).items() if name != "type"}):
        if not text.strip("/*~ "):  # a separator, say, and not a wish to list the whole disk
            continue
        with suppress(ConfigError, DataError, ValueError):  # it is no path
            paths = list_files(text, ("",), option="", progress=False).paths
            paths = [path for path in paths if not path.startswith(f"{cache_dir}{os.sep}")]
            found.append(Files(paths).signature if paths else None)
    return found


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif isinstance(value, Mapping | list | tuple):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _texts(item)
