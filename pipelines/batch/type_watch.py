"""Says when a field changes its type from one batch to another."""

from typing import Any

from pipelines.core.progress import notice
from pipelines.core.sample_structure import TupleBatch, flat_fields


class TypeWatch:
    """JSON and Datasets declare no types, so a batch has those of the values that it happens to
    hold. No value is changed for that, but a model that gets both kinds should not be surprised.
    """

    def __init__(self) -> None:
        self._first: dict[str, Any] = {}
        self._seen: list[list[Any]] = []

    def look_at(self, batch: Any) -> None:
        types = _types(batch)
        if types in self._seen:
            return
        self._seen = [types, *self._seen[:7]]
        for name, value in flat_fields(batch).items():
            own = getattr(value, "dtype", list)
            first = self._first.setdefault(name, own)
            if first is not None and str(first) != str(own):
                self._first[name] = None
                notice(
                    f'"{name}" is {_named(own)} in this batch, and was {_named(first)} in an '
                    "earlier one.\nGive it one type, with source.types, source.fill or a cast.",
                    any_rank=True,
                )


def _types(batch: Any) -> list[Any]:
    values = batch.values() if type(batch) is dict else batch if type(batch) in _TUPLES else [batch]
    return [
        _types(value) if type(value) in _NESTING else getattr(value, "dtype", list)
        for value in values
    ]


def _named(dtype: Any) -> str:
    return "a list" if dtype is list else str(dtype).removeprefix("torch.")


_TUPLES = {tuple, TupleBatch}
_NESTING = {dict, *_TUPLES}
