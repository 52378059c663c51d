"""The user's own modules as text, for a machine that lacks their files."""

import importlib.util
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import suppress
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from itertools import accumulate
from pathlib import Path
from typing import Any, NamedTuple

from pipelines.components.code_version import imports_in, is_own
from pipelines.components.discovery import PLUGIN_PREFIX
from pipelines.components.shipped import shipped_folder

SCRIPTS = ("__main__", "__mp_main__")
"""A spawned process runs the script again under the second name."""
_ROOT_OF_COPIES = "trainer-root"


class TopModule(NamedTuple):
    """A module that no package holds, or a package with those of its modules that are in use."""

    name: str
    place: Path
    """Its file, or a package's folder."""
    texts: dict[Path, bytes]
    """By their paths below that."""

    def lies_at(self, place: Path) -> bool:
        with suppress(OSError):
            return all((place / path).read_bytes() == text for path, text in self.texts.items())
        return False

    def place_within(self, folder: Path) -> Path:
        """It ends in the original's path, by which the user knows it in a traceback."""
        return folder.joinpath(_ROOT_OF_COPIES, *self.place.parts[1:])

    def write_to(self, folder: Path) -> None:
        for path, text in self.texts.items():
            (file := self.place_within(folder) / path).parent.mkdir(parents=True, exist_ok=True)
            file.write_bytes(text)


def original_path(path: str) -> str:
    """For one beside the copy of a module. Any other stays."""
    return path.rpartition(f"{os.sep}{_ROOT_OF_COPIES}")[2]


def own_modules() -> list[TopModule]:
    """Plugin files, the user's imported modules, and those that one of these may import later."""
    tops: dict[str, TopModule] = {}
    names, tried = list(sys.modules), set()
    while names:
        if (name := names.pop()) in tried or name.partition(".")[0] in sys.stdlib_module_names:
            continue
        tried.add(name)
        if name in SCRIPTS:  # it would run again, so pickles hold its objects whole
            with suppress(OSError, AttributeError, TypeError):
                names += _imported_by("", Path(sys.modules[name].__file__ or "").read_bytes())
        elif (file := _own_file(name)) and (place := _place_of(name, file)):
            top_name, text = name.partition(".")[0], file.read_bytes()
            top = tops.setdefault(top_name, TopModule(top_name, place, {}))
            if top.place == place:
                top.texts[file.relative_to(place)] = text
            names += _imported_by(
                name if file.stem == "__init__" else name.rpartition(".")[0], text
            )
    return list(tops.values())


def make_importable(modules: list[TopModule], copy: Callable[[TopModule], Path]) -> None:
    """Equal files on this machine are preferred to copies, since data may lie beside them."""
    places = {}
    for module in modules:
        spec = PathFinder.find_spec(module.name)
        found = (spec.submodule_search_locations or [spec.origin or ""]) if spec else []
        shipped = shipped_folder("plugins") / module.place.name
        equal = filter(module.lies_at, [shipped, module.place, *map(Path, found)])
        places[module.name] = next(equal, None) or copy(module)
    sys.meta_path.insert(0, _ModuleFinder(places))


def _own_file(name: str) -> Path | None:
    if name in sys.modules:
        file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
    else:
        file = (spec := _spec_of(name)) and spec.origin
    if not (isinstance(file, str) and file.endswith(".py") and os.path.isabs(file)):
        return None
    if name.startswith(PLUGIN_PREFIX):
        return Path(file) if os.path.isfile(file) else None
    # The first two spare resolving the thousands of paths of installed modules.
    if "-packages" in file or file.startswith(os.path.dirname(os.__file__)):
        return None
    return Path(file) if is_own(Path(file)) and os.path.isfile(file) else None


def _spec_of(name: str) -> ModuleSpec | None:
    """Unlike `find_spec`, it imports no package."""
    package = name.rpartition(".")[0]
    if not package:
        return PathFinder.find_spec(name)
    if package in sys.modules:
        folders = getattr(sys.modules[package], "__dict__", {}).get("__path__")
    else:
        folders = (spec := _spec_of(package)) and spec.submodule_search_locations
    with suppress(KeyError):  # a namespace package looks for its parent among the imported
        return PathFinder.find_spec(name, list(folders)) if folders else None
    return None


def _place_of(name: str, file: Path) -> Path | None:
    """Of its top module. None if it was imported under a name that its path does not spell."""
    parts, below = (file.parent if file.stem == "__init__" else file).parts, name.split(".")[1:]
    spelled = [part.removesuffix(".py") for part in parts[len(parts) - len(below) :]]
    return Path(*parts[: len(parts) - len(below)]) if spelled == below else None


def _imported_by(package: str, text: bytes) -> Iterator[str]:
    for level, name in imports_in(text):
        with suppress(ImportError):
            whole = importlib.util.resolve_name("." * level + name, package)
            yield from accumulate(whole.split("."), lambda above, part: f"{above}.{part}")


class _ModuleFinder:
    def __init__(self, places: dict[str, Path]) -> None:
        self._places = places

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if (place := self._places.get(name)) is None:
            return None
        file = place / "__init__.py" if place.is_dir() else place
        if file.exists():
            loader = _LoaderWithoutPycache(name, str(file))
            return importlib.util.spec_from_file_location(name, file, loader=loader)
        spec = ModuleSpec(name, None, is_package=True)
        spec.submodule_search_locations = [str(place)]
        return spec


class _LoaderWithoutPycache(SourceFileLoader):
    """The folder may be the user's."""

    def set_data(self, *arguments: Any, **options: Any) -> None:
        pass
