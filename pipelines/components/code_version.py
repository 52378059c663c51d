"""Tells when a plugin's code has changed, so that what it made is not served from a cache."""

import ast
import hashlib
import importlib.util
import inspect
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

from pipelines.components.shipped import shipped_folder

_PACKAGE = Path(__file__).resolve().parent.parent
_INSTALLED = {"site-packages", "dist-packages"}


def definition_of(component: Any) -> Any:
    """The function or class behind a partial, a method or an instance."""
    component = getattr(component, "func", component)
    if inspect.ismethod(component):
        return component.__func__
    return component if inspect.isfunction(component) else type(component)


def code_version(component: Any, targets: Iterable[str] = ()) -> str | None:
    """A digest of the file that defines it, and of the user's modules that this imports.

    `targets` are the dotted names of further code that it uses. A notebook's code has no file.
    """
    files = [file for target in targets for file in _own_files(target)]
    with suppress(TypeError, OSError):
        files.append(Path(inspect.getfile(definition_of(component))))
    texts: dict[Path, bytes] = {}
    tried = set()
    while files:
        if (file := files.pop()) not in tried:
            tried.add(file)
            with suppress(OSError):
                texts[file] = file.read_bytes()
                files += _imported_by(file, texts[file])
    digests = sorted(hashlib.sha256(text).digest() for text in texts.values())
    return hashlib.sha256(b"".join(digests)).hexdigest() if digests else None


def _imported_by(file: Path, text: bytes) -> Iterator[Path]:
    """From its text, since a module may be imported only inside a function, or for a constant."""
    if not (is_own(file) or file.is_relative_to(shipped_folder("plugins"))):
        return
    for level, name in imports_in(text):
        if not level:
            yield from _own_files(name)
        elif level < len(file.parts):
            yield from _files_below([file.parents[level - 1]], name.split("."))


@lru_cache(256)
def imports_in(text: bytes) -> list[tuple[int, str]]:
    """Each name that may be a module, after the number of dots before it."""
    found = []
    with suppress(SyntaxError, ValueError):
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.Import):
                found += [(0, each.name) for each in node.names]
            elif isinstance(node, ast.ImportFrom):
                prefix = f"{node.module}." if node.module else ""
                found += [(node.level, prefix + each.name) for each in node.names]
    return found


def _own_files(name: str) -> Iterator[Path]:
    """Those that importing a dotted name runs, unless they are installed. Nothing is imported."""
    top, *rest = name.split(".")
    if top in sys.stdlib_module_names:
        return
    try:
        spec = importlib.util.find_spec(top)
    except (ImportError, ValueError):
        return
    if spec and spec.has_location and spec.origin and is_own(Path(spec.origin)):
        yield Path(spec.origin)
    folders = map(Path, spec.submodule_search_locations or ()) if spec else ()
    yield from _files_below(list(filter(is_own, folders)), rest)


def _files_below(folders: list[Path], names: list[str]) -> Iterator[Path]:
    for folder in folders:
        for name in names:
            yield folder / "__init__.py"
            yield folder / f"{name}.py"
            folder /= name
        yield folder / "__init__.py"


@lru_cache(1024)
def is_own(path: Path) -> bool:
    """Whether it is the user's code, and neither installed nor ours."""
    path = path.resolve()
    return _INSTALLED.isdisjoint(path.parts) and not path.is_relative_to(_PACKAGE)
