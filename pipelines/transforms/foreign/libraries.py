"""Tells where a callable comes from and what it is made of, without importing anything."""

from collections.abc import Iterable, Iterator
from typing import Any


def library_of(function: Any) -> str | None:
    """Which of the libraries whose habits are known the callable, or a base class, comes from."""
    function = getattr(function, "func", function)
    inner = list(function) if is_sequential(function) else []
    places = [function, *type(function).__mro__, *inner]
    found = {str(getattr(place, "__module__", "")).partition(".")[0] for place in places}
    known = ("albumentations", "torchvision", "PIL", "torch")
    return next((library for library in known if library in found), None)


def is_sequential(transform: Any) -> bool:
    return type(transform).__name__ == "Sequential" and isinstance(transform, Iterable)


def parts_of(transform: Any) -> Iterator[Any]:
    yield transform
    parts = transform if is_sequential(transform) else getattr(transform, "transforms", ())
    if isinstance(parts, Iterable):
        for part in parts:
            yield from parts_of(part)
