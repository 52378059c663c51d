"""Says when a field changes its type from one batch to another."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from pipelines.core.progress import notice
from pipelines.core.sample_structure import TupleBatch, Views, as_fields

_NESTING = {dict, tuple, TupleBatch}
_MOST_REMEMBERED = 8


class TypeWatch:
    """JSON and Datasets declare no types, so a batch has those of the values that it holds."""

    def __init__(self) -> None:
        self._first: dict[str, str | None] = {}
        self._seen: list[Any] = []

    def look_at(self, batch: Any) -> None:
        types = _types(batch)
        if types in self._seen:
            return
        self._seen = [types, *self._seen[: _MOST_REMEMBERED - 1]]
        for name, own in _described(batch, ""):
            first = self._first.setdefault(name, own)
            if first not in (None, own):
                self._first[name] = None
                notice(
                    f'"{name}" is {own} in this batch, and was {first} in an earlier one.\n'
                    "Give it one type and form, with source.types, source.fill or a transform.",
                    any_rank=True,
                )


def _types(value: Any) -> Any:
    """Quick to make and to compare. A bare dtype would try to read what it is compared with."""
    if type(value) not in _NESTING:
        return type(value), getattr(value, "dtype", None)
    items = value.values() if type(value) is dict else value
    return [
        (np.ndarray, each.dtype) if type(each) is np.ndarray else _types(each) for each in items
    ]


def _described(value: Any, name: str) -> Iterator[tuple[str, str]]:
    if type(value) in _NESTING:
        for key, item in as_fields(value).items():
            yield from _described(item, f"{name}.{key}" if name else str(key))
    elif hasattr(value, "dtype"):
        yield name or "data", str(value.dtype).removeprefix("torch.")
    else:
        yield name or "data", "a batch for each view" if type(value) is Views else "a list"
