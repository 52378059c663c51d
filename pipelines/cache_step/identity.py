"""Names what is cached of samples after their data and the steps that made them."""

import hashlib
import inspect
import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import Context, is_built_in, optional, unwrapped
from pipelines.storage.cache.indexes import entry_path
from pipelines.storage.file_set import Files
from pipelines.storage.listing import list_files

# Raise it when a built-in source or transform, or the form of a record, gives other bytes.
_VERSION = 1
_LIBRARIES = ("numpy", "pillow", "simplejpeg", "torch")

Component = tuple[Any, Mapping[str, Any] | None]
"""An object with its options from the config, or None if the user made it."""


class Identity(NamedTuple):
    recipe: bytes
    """What was asked for."""
    contents: str
    """Changes when the data or the code behind the recipe does."""


def components_of(source: Component) -> list[Component]:
    """The sources of a mix, whose weights change no sample, or else the source itself."""
    return (
        source[0].components
        if is_built_in(source[0]) and optional(source[0], "origins")
        else [source]
    )


def identify(
    source: Component, steps: list[Component], key: str | None, context: Context
) -> Identity | None:
    """None if the user made a source that cannot be told from another."""
    sources = components_of(source)
    parts: list[Component] = [(unwrapped(part), given) for part, given in (*sources, *steps)]
    recipe: list[Any] = [key, context.split, *map(version, _LIBRARIES)]
    recipe += [(_name_of(part), given) for part, given in parts]
    contents: list[Any] = [_VERSION]
    for data, options in parts[: len(sources)]:
        data_version = _version_of(data)
        if options is None and key is None and data_version is None:
            return None
        recipe += [os.path.abspath(text) for text in _texts(options) if os.path.exists(text)]
        recipe.append(data_version if options is None else None)
        contents += [len(data), data_version]
    contents += [_version_of(part) for part, _ in parts[len(sources) :]]
    contents += [
        _surroundings(*part, context.cache_dir) for part in parts if not is_built_in(part[0])
    ]
    return Identity(ascii(recipe).encode(), hashlib.sha256(ascii(contents).encode()).hexdigest())


def records_path(identity: Identity, cache_dir: Path) -> Path:
    """What the same recipe made of older data, or with older code, is removed."""
    family = entry_path(cache_dir, "steps", "samples", identity.recipe)
    path = family.with_suffix("." + identity.contents[:16])
    for outdated in set(family.parent.glob(f"{family.name}.*")) - {path}:
        with suppress(OSError):
            outdated.unlink()
    return path


def _code_of(part: Any) -> Any:
    part = getattr(part, "func", part)
    return part if inspect.isfunction(part) else type(part)


def _name_of(part: Any) -> str:
    return str(_code_of(part).__qualname__)


def _version_of(part: Any) -> Any:
    method = optional(part, "signature") or optional(part, "fingerprint")
    return method() if method else None


def _surroundings(plugin: Any, options: Mapping[str, Any] | None, cache_dir: Path) -> list[Any]:
    """A plugin's code, and the state of the files that its options name."""
    found: list[Any] = []
    with suppress(TypeError, OSError):  # code typed into a notebook has no file
        code = Path(inspect.getfile(_code_of(getattr(plugin, "parse", plugin))))
        found.append(hashlib.sha256(code.read_bytes()).hexdigest())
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
