"""Finds plugins and imports them, which registers their components."""

import importlib
import importlib.util
import os
import sys
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from importlib.metadata import EntryPoints, entry_points
from pathlib import Path

from pipelines.components.shipped import shipped_folder
from pipelines.core.errors import ConfigError, describe
from pipelines.core.hashing import key_of

ENTRY_POINT_GROUP = "pipelines.plugins"
PLUGIN_PREFIX = "pipelines_plugin_"

imported_files: list[str] = []
"""Plugins imported by path, which a spawned worker cannot find by their module names."""


def import_plugins(
    named: Iterable[str], on_failure: Callable[[ConfigError], None] | None = None
) -> None:
    """Imports the shipped plugins, the installed ones, and the named files, folders or modules."""
    imports = [partial(import_file, path) for path in _shipped_files()]
    imports += [partial(_guarded, each.value, each.load) for each in _installed(_search_path())]
    for name in named:
        path = Path(name).expanduser()
        if path.exists():
            imports += [partial(import_file, each) for each in _files_in(path)]
        elif name.endswith(".py") or os.path.dirname(name):
            raise ConfigError(
                f"plugins: {path.absolute()} does not exist.\nGive a file, folder or module."
            )
        else:
            imports.append(partial(_guarded, name, partial(importlib.import_module, name)))
    for run in imports:
        try:
            run()
        except ConfigError as error:
            if on_failure is None:
                raise
            on_failure(error)


def _shipped_files() -> list[Path]:
    shipped = shipped_folder("plugins")
    return [*_files_in(shipped), *sorted(shipped.glob("*/__init__.py"))]


def _search_path() -> tuple[tuple[str, int], ...]:
    """Changes when a package is installed, as may happen while a notebook runs."""
    return tuple((each, os.stat(each).st_mtime_ns) for each in sys.path if os.path.exists(each))


@lru_cache(1)
def _installed(search_path: object) -> EntryPoints:
    return entry_points(group=ENTRY_POINT_GROUP)


def import_file(path: Path) -> None:
    path = path.resolve()
    name = _module_name(path)
    if name in sys.modules or any(_is_file_of(each, path) for each in list(sys.modules.values())):
        return
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None:
        raise ConfigError(f"plugins: {path} is not Python code.\nGive a file that ends in .py.")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        # Not through the spec's loader, which would leave a __pycache__ in the user's folder.
        _guarded(str(path), lambda: exec(compile(path.read_bytes(), path, "exec"), vars(module)))
    except BaseException:
        del sys.modules[name]
        raise
    imported_files.append(str(path))


def _module_name(path: Path) -> str:
    """The path is part of it, so a plugin called json.py shadows nothing.

    A shipped plugin has one name wherever it is installed, so that machines can exchange pickles.
    """
    stem = (path.parent.name if path.stem == "__init__" else path.stem).replace(".", "_")
    shipped = shipped_folder("plugins")
    place = path.relative_to(shipped) if path.is_relative_to(shipped) else path
    return f"{PLUGIN_PREFIX}{stem}_{key_of(ascii(place)) >> 32:08x}"


def modules_of(named: Iterable[str]) -> list[str]:
    """The names of the modules that `import_plugins` has imported, but for the installed ones."""
    names, modules = [], list(sys.modules.items())
    for name in [*map(str, _shipped_files()), *named]:
        if not (path := Path(name).expanduser()).exists():
            names.append(name)
            continue
        for file in map(Path.resolve, _files_in(path)):
            names += [each for each, module in modules if _is_file_of(module, file)][:1]
    return names


def _is_file_of(module: object, path: Path) -> bool:
    file = getattr(module, "__dict__", {}).get("__file__")
    return isinstance(file, str) and file.endswith(_ending(path)) and Path(file).resolve() == path


@lru_cache(256)
def _ending(path: Path) -> str:
    """Spares resolving the path of every package that is loaded."""
    return os.path.join(*path.parts[-2:]) if path.stem == "__init__" else path.name


def _files_in(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [each for each in sorted(path.glob("*.py")) if not each.name.startswith(("_", "."))]


def _guarded(name: str, load: Callable[[], object]) -> None:
    try:
        load()
    except Exception as error:
        raise ConfigError(
            f"The plugin {name} failed to import: {describe(error)}\n"
            "Fix the plugin, or stop loading it."
        ) from error
