"""The structure in which existing code gives a sample: a mapping, a tuple or a bare value.

Transforms see named fields, and batches get the structure back.
"""

from collections.abc import Iterable, Mapping
from numbers import Number
from typing import Any, NamedTuple

from pipelines.core.columns import to_columns
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Columns, Sample

_BARE = "data"
WHOLE = "_whole"
"""The one column of samples that go to a collate function as they are, whatever they are."""


class TupleBatch(tuple[Any, ...]):
    """Unpacks as the Dataset's samples do. Added fields go by name: `batch["_index"]`."""

    added: dict[str, Any]

    def __new__(cls, items: Iterable[Any], added: dict[str, Any] | None = None) -> "TupleBatch":
        batch = super().__new__(cls, items)
        batch.added = added or {}
        return batch

    def to(self, *arguments: Any, **options: Any) -> "TupleBatch":
        """Lightning and Accelerate call this, where they would rebuild a tuple without `added`."""

        def moved(value: Any) -> Any:
            if isinstance(value, dict):
                return {name: moved(item) for name, item in value.items()}
            if isinstance(value, list):
                return list(map(moved, value))
            if isinstance(value, tuple):
                return SampleStructure.of(value).restore(moved(as_fields(value)))
            return value.to(*arguments, **options) if hasattr(value, "to") else value

        return TupleBatch(map(moved, self), moved(self.added))

    def __getitem__(self, key: Any) -> Any:
        return self.added[key] if isinstance(key, str) else super().__getitem__(key)


class Views(list[Any]):
    """A batch for each item of the samples' lists. The training loop gets a plain list."""


class SampleStructure(NamedTuple):
    kind: type | None
    """`dict`, `tuple` or a named tuple's class, or None for a bare value."""
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, item: Any) -> "SampleStructure":
        if isinstance(item, Mapping):
            return cls(dict)
        if isinstance(item, tuple) and hasattr(item, "_fields"):
            return cls(type(item), item._fields)
        if isinstance(item, tuple) or (isinstance(item, list) and not _is_sequence(item)):
            return cls(tuple, tuple(map(str, range(len(item)))))
        return cls(None, (_BARE,))

    def restore(self, fields: dict[str, Any]) -> Any:
        """A sample or a batch in this structure, unless a transform has taken one of its fields."""
        if self.kind is dict or not fields.keys() >= set(self.names):
            return fields
        items = [fields[name] for name in self.names]
        added = {name: value for name, value in fields.items() if name not in self.names}
        if self.kind is None:
            return fields if added else items[0]
        if added:
            return TupleBatch(items, added)
        return tuple(items) if self.kind is tuple else self.kind(*items)


def as_fields(item: Any) -> Sample:
    """A sample or a batch of any structure, by field."""
    if isinstance(item, Mapping):
        return dict(item)
    structure = SampleStructure.of(item)
    if structure.kind is None:
        return {_BARE: item}
    return dict(zip(structure.names, item, strict=True)) | getattr(item, "added", {})


def columns_of(items: list[Any]) -> Columns:
    kinds = set(map(type, items))
    if kinds == {tuple} and len(set(map(len, items))) == 1:
        return {str(at): list(column) for at, column in enumerate(zip(*items, strict=True))}
    if type(None) in kinds:
        position = [item is None for item in items].index(True)
        raise SampleError(position, "it is None.\nPass loader.on_error=skip to leave such out.")
    return to_columns(items if kinds == {dict} else [as_fields(item) for item in items])


def flat_fields(batch: Any) -> dict[str, Any]:
    """A batch by field, with what is nested under names such as `1.boxes`."""
    fields: dict[str, Any] = {}
    for name, value in ({_BARE: batch} if type(batch) is list else as_fields(batch)).items():
        if isinstance(value, Mapping | tuple | Views):
            fields |= {f"{name}.{key}": item for key, item in flat_fields(value).items()}
        else:
            fields[str(name)] = value
    return fields


def _is_sequence(items: list[Any]) -> bool:
    """Such as token ids or words, where `[picture, label]` is a pair."""
    return all(isinstance(item, Number) for item in items) or all(
        isinstance(item, str) for item in items
    )
