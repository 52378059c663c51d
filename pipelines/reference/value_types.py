"""The values that an annotation admits, as a JSON Schema and in words."""

import json
from collections.abc import Callable
from typing import Any, TypeAlias

import pydantic

from pipelines.components.options import adapter_for

Schema: TypeAlias = dict[str, Any]

_NAMES = {"string": "str", "integer": "int", "number": "float", "boolean": "bool"}
_WITHIN = ("items", "additionalProperties")


def schema_of(annotation: Any) -> Schema:
    """With no references, so that it can stand anywhere. What JSON cannot hold admits anything."""
    try:
        schema = adapter_for(annotation).json_schema()
    except pydantic.PydanticUserError:
        return {}
    return _inlined(schema, schema.get("$defs", {}))


def _inlined(schema: Schema, definitions: dict[str, Schema]) -> Schema:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        others = {key: each for key, each in definitions.items() if key != name}  # it may recur
        return _inlined(definitions.get(name, {}), others)
    kept = {key: value for key, value in schema.items() if key not in ("$defs", "title")}
    if "prefixItems" in kept:  # editors know draft 7 best, in which a tuple is a list of items
        kept["items"] = kept.pop("prefixItems")
    return with_parts(kept, lambda part: _inlined(part, definitions))


def with_parts(schema: Schema, change: Callable[[Schema], Schema]) -> Schema:
    """With `change` applied to each schema directly within it."""
    changed = dict(schema)
    for key in (*_WITHIN, "anyOf", "oneOf"):
        if isinstance(parts := schema.get(key), list):
            changed[key] = [change(part) for part in parts]
        elif isinstance(parts, dict):
            changed[key] = change(parts)
    if "properties" in schema:
        changed["properties"] = {key: change(part) for key, part in schema["properties"].items()}
    return changed


def alternatives(schema: Schema) -> list[str]:
    """Such as `int`, `list[str]` and `"auto"`. Null is left to the default to show."""
    if "anyOf" in schema:
        return list(dict.fromkeys(name for part in schema["anyOf"] for name in alternatives(part)))
    if "enum" in schema or "const" in schema:
        return [json.dumps(value) for value in schema.get("enum") or [schema["const"]]]
    kind, items = schema.get("type"), schema.get("items")
    if kind == "array" and isinstance(items, list):
        return [f"[{', '.join(' | '.join(alternatives(item)) for item in items)}]"]
    if kind == "array":
        inner = alternatives(items or {})
        return [f"list[{inner[0]}]" if len(inner) == 1 and inner != ["any"] else "list"]
    if kind == "object":
        return ["dict"]
    return [] if kind == "null" else [_NAMES.get(str(kind), "any")]
