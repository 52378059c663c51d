"""A field by its name, or a part of one by a dotted name such as `objects.bbox`."""

from collections.abc import Iterable, Mapping
from typing import Any

from pipelines.components.options import OptionError
from pipelines.core.errors import SampleError, suggest
from pipelines.core.protocols import Column, Columns


def values_at(columns: Columns, name: str) -> Column:
    """Within a list, the rest of the name is taken of each item."""
    if name in columns:
        return columns[name]
    field = field_with(name, columns)
    if field is None:
        raise OptionError(f'from: there is no field "{name}". {suggest(name, columns)}')
    keys = name.removeprefix(f"{field}.").split(".")
    return [_part(value, keys, field, position) for position, value in enumerate(columns[field])]


def field_with(name: str, fields: Iterable[str]) -> str | None:
    """The one that is called so, or that the name is a part of."""
    return max((each for each in fields if is_within(name, str(each))), key=len, default=None)


def is_within(name: str, field: str) -> bool:
    return name == field or name.startswith(f"{field}.")


def _part(value: Any, keys: list[str], above: str, position: int) -> Any:
    if not keys:
        return value
    key, *rest = keys
    if isinstance(value, Mapping) and key in value:
        return _part(value[key], rest, f"{above}.{key}", position)
    if isinstance(value, list | tuple) and not key.isdecimal():
        return [_part(item, keys, above, position) for item in value]
    if isinstance(value, list | tuple) and int(key) < len(value):
        return _part(value[int(key)], rest, f"{above}.{key}", position)
    if isinstance(value, Mapping):
        found = suggest(key, map(str, value))
    elif isinstance(value, list | tuple):
        found = f"Its length is {len(value)}."
    else:
        found = f"It is {'null' if value is None else f'a {type(value).__name__}'}."
    raise SampleError(
        position,
        f'"{above}" has no "{key}". {found}\n'
        "Correct `from`, or leave such samples out with subset.where or loader.on_error=skip.",
    )
