"""Reaches the tensors of a batch, whatever a collate function has wrapped them in."""

import copy
import dataclasses
from collections.abc import Callable, Mapping, MutableMapping
from typing import Any

from pipelines.core.sample_structure import TupleBatch


def changed_within(value: Any, method: str, change: Callable[[Any], Any]) -> Any:
    """`change` gets each object that has the method: tensors, and such as `PackedSequence`."""

    def within(item: Any) -> Any:
        return changed_within(item, method, change)

    if isinstance(value, MutableMapping):
        # A copy keeps all else that it holds, as a tokenizer's batch does its word ids.
        mapping = copy.copy(value)
        for key, item in value.items():
            mapping[key] = within(item)
        return mapping
    if callable(getattr(value, method, None)) and not isinstance(value, TupleBatch | type):
        return change(value)
    if isinstance(value, Mapping):
        return {key: within(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return rebuilt(value, within)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        record = copy.copy(value)
        for field in dataclasses.fields(value):
            if hasattr(value, field.name):
                object.__setattr__(record, field.name, within(getattr(value, field.name)))
        return record
    return value


def rebuilt(sequence: Any, change: Callable[[Any], Any]) -> Any:
    items = [change(item) for item in sequence]
    if isinstance(sequence, TupleBatch):
        return TupleBatch(items, change(sequence.added))
    return type(sequence)(*items) if hasattr(sequence, "_fields") else type(sequence)(items)
