"""Names what is cached of samples after their data and the transforms that made them."""

import hashlib
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.components.code_version import code_version, definition_of
from pipelines.components.configured import Configured
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.protocols import BuiltIn, own_version, unwrapped
from pipelines.core.urls import is_url
from pipelines.sources.resolved import ResolvedSource
from pipelines.sources.toolkit.plugin_source import PluginSource
from pipelines.storage import store_for
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.file_set import FileSet
from pipelines.storage.listing import list_files

# Raise it when a built-in source or transform, or the form of a record, gives other bytes.
_VERSION = 5
_LIBRARIES = ("numpy", "pillow", "simplejpeg", "torch")
# A column called "output" is not the folder that checkpoints go to.
_TAKES_NAMES = re.compile(r"(.*_)?(columns?|fields?)|members|names|pairs|types?|fill|only|before")
_BY_COLUMN = ("columns", "types", "fill", "pairs")


class Identity(NamedTuple):
    recipe: bytes
    """What was asked for."""
    contents: str
    """Changes when the data or the code behind the recipe does."""


def identify(
    source: ResolvedSource, transforms: list[Configured], key: str | None, context: Context
) -> Identity | None:
    """None if the user made a source that cannot be told from another.

    A mix counts as its sources, since its weights change no sample.
    """
    store = store_for(context)
    sources = [Configured(part.original, part.options) for part in source.parts]
    transforms = [Configured(unwrapped(each.instance), each.options) for each in transforms]
    components = [*sources, *transforms]
    recipe: list[Any] = [key, context.split, *_library_versions()]
    recipe += [(_name_of(each.instance), each.options) for each in components]
    recipe += sorted(context.decoded_fields)
    contents: list[Any] = [_VERSION]
    for part, (data, options) in zip(source.parts, sources, strict=True):
        data_version = own_version(data)
        if options is None and key is None and data_version is None:
            return None
        local = (text for text in _possible_paths(options) if not is_url(text))
        recipe += [store.absolute(text) for text in local if store.kind(text)]
        recipe.append(data_version if options is None else None)
        # Data in memory is named by `key`, and our adapter's look at it guards against a stale one.
        contents += [part.size, data_version or part.fingerprint()]
    contents += [own_version(each.instance) for each in transforms]
    plugins = [each for each in components if not isinstance(each.instance, BuiltIn)]
    contents += [_surroundings(plugin, context) for plugin in plugins]
    return Identity(ascii(recipe).encode(), hashlib.sha256(ascii(contents).encode()).hexdigest())


def records_path(identity: Identity, cache_dir: Path, kind: str) -> Path:
    family = entry_path(cache_dir, "steps", kind, identity.recipe)
    remove_outdated(path := family.with_suffix("." + identity.contents[:16]))
    return path


def remove_outdated(records: Path) -> None:
    """What the same recipe made of older data, or with older code."""
    for outdated in set(records.parent.glob(f"{records.stem}.*")) - {records}:
        with suppress(OSError):
            outdated.unlink()


@cache
def _library_versions() -> list[str]:
    """Finding them takes 10 ms, and a mix may have a thousand sources."""
    return list(map(version, _LIBRARIES))


def _name_of(part: Any) -> str:
    return str(definition_of(part).__qualname__)


def _surroundings(plugin: Configured, context: Context) -> list[Any]:
    """A plugin's code, and the state of the files that its options name."""
    instance, store = plugin.instance, store_for(context)
    definition = instance.function if isinstance(instance, PluginSource) else instance
    code = code_version(
        definition, [text for key, text in _texts(plugin.options) if key == "_target_"]
    )
    found: list[Any] = [code] if code else []
    for text in filter(store.has_met, _possible_paths(plugin.options)):
        with suppress(ConfigError, DataError, ValueError):  # it is no path
            paths = list_files(store, text, ("",), option="", progress=False).paths
            paths = [path for path in paths if not path.startswith(f"{context.cache_dir}{os.sep}")]
            found.append(FileSet(store, paths).signature if paths else None)
    return found


def _possible_paths(options: Any) -> Iterator[str]:
    for key, text in _texts(options):
        is_name = _TAKES_NAMES.fullmatch(key) and text.isidentifier()
        # A separator, say, is no wish to list the whole disk.
        if not is_name and text.strip("/*~ "):
            yield text


def _texts(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each after the key that it stands under."""
    if isinstance(value, str | os.PathLike):
        yield key, os.fspath(value)
    elif isinstance(value, Mapping):
        for name, item in value.items():
            yield from _texts(item, key if key in _BY_COLUMN else str(name))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _texts(item, key)
