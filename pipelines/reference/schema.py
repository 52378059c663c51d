"""A JSON Schema of a config file, for editors.

A file may be only a part of a config, so no key is required, and any value may be an
interpolation.
"""

from pipelines.assembly.views import ViewSettings
from pipelines.components.registry import (
    ACTIONS,
    BY_TITLE,
    COLLATES,
    DECODERS,
    NAMED_SECTIONS,
    SHARDINGS,
    SOURCES,
    TRANSFORMS,
    Registry,
)
from pipelines.reference.entries import (
    SECTION,
    Option,
    ReferenceEntry,
    entries_of,
    entry_of,
    section,
)
from pipelines.reference.value_types import Schema, alternatives, schema_of, with_parts
from pipelines.sources.mix_stages import StageSettings

_SHARED_SECTIONS = {DECODERS: "decode", TRANSFORMS: "transforms", SHARDINGS: "sharding"}
_TYPED_SECTIONS = {"source": SOURCES, "collate": COLLATES, "sharding": SHARDINGS, "action": ACTIONS}
# `errorMessage` is what editors show in place of their own.
_A_MAPPING = {"type": "object", "errorMessage": "Expected keys with values, as in {name: value}."}
_NULL = {"type": "null"}
_HAS_TARGET = {"required": ["_target_"], "properties": {"_target_": {"type": "string"}}}


def config_schema() -> Schema:
    definitions: dict[str, Schema] = {
        # Interpolations, Hydra's ???, and what an editor takes for text but the loader converts.
        "as_text": {"type": "string", "pattern": r"\$\{|^(\?\?\?|yes|no|\d+(_\d+)+)$"},
        "unset": {"anyOf": [_NULL, _ref("as_text")]},
        "config": _config(),
        **{name: _object(section(name)) for name in ("loader", "loader.ray", "subset", "storage")},
        **{name: _by_name(registry) for name, registry in NAMED_SECTIONS.items()},
    }
    for registry in BY_TITLE.values():
        definitions[f"any.{registry.kind}"] = _any_of(registry)
        for entry in entries_of(registry):
            definitions[f"{entry.kind}.{entry.name}"] = _component(entry, registry)
    return {
        "$schema": "http://json-schema.org/draft-07/schema#",
        "allOf": [_ref("config"), {"if": _names_plugins(), "else": _known_types()}],
        "definitions": definitions,
    }


def _ref(name: str) -> Schema:
    escaped = name.replace("~", "~0").replace("/", "~1")
    return {"$ref": f"#/definitions/{escaped}"}


def _or_unset(schema: Schema) -> Schema:
    """Not with `anyOf`, whose errors would name the whole section in place of the key."""
    return {"if": _ref("unset"), "else": schema}


def _mapping(values: Schema) -> Schema:
    return {**_A_MAPPING, "additionalProperties": _or_unset(values)}


def _config() -> Schema:
    parts = {name: _ref(name) for name in ("loader", "subset", "storage", *NAMED_SECTIONS)}
    parts |= {name: _ref(f"any.{registry.kind}") for name, registry in _TYPED_SECTIONS.items()}
    schema = _object(section("config"), parts | {"eval": _ref("config")})
    schema["properties"] |= {
        "defaults": {"type": "array", "description": "Hydra's list of configs to build on."},
        "hydra": {"type": "object", "description": "Hydra's own settings."},
    }
    return schema


def _parts_of(entry: ReferenceEntry) -> dict[str, Schema]:
    """Options that hold further sections, which their annotations show only as dicts."""
    match entry.kind, entry.name:
        case "source", "mix":
            stage = _object(entry_of("stage", SECTION, StageSettings))
            stages = {"type": "array", "items": stage}
            return {"sources": _mapping(_ref("any.source")), "stages": stages}
        case "decoder", "lookup":
            return {"source": _ref("any.source")}
        case "section", "loader":
            return {"ray": _ref("loader.ray")}
        case "section", "view":
            return {"transforms": _ref("transforms")}
    return {}


def _object(entry: ReferenceEntry, parts: dict[str, Schema] | None = None) -> Schema:
    parts = parts or _parts_of(entry)
    return {
        "type": "object",
        **_described(entry.summary),
        "properties": {each.name: _option(each, parts.get(each.name)) for each in entry.options},
        "additionalProperties": entry.takes_other_options,
    }


def _option(option: Option, part: Schema | None) -> Schema:
    schema = _or_unset(part) if part else _as_written(schema_of(option.annotation))
    if isinstance(option.default, bool | int | float | str):
        schema["default"] = option.default
    return schema | _described(option.description)


def _described(text: str) -> Schema:
    return {"description": text} | ({"markdownDescription": text} if "`" in text else {})


def _as_written(schema: Schema) -> Schema:
    """With `anyOf` only for real choices, since editors show an empty heading for each."""
    given = schema.get("anyOf", [schema])
    expected = {"errorMessage": f"Expected {' or '.join(alternatives(schema))}."}
    choices = [_widened(with_parts(each, _as_written)) for each in given if each != _NULL]
    choices = [each if "enum" in each else each | expected for each in choices]
    if not choices:
        return schema
    own = choices[0] if len(choices) == 1 else {"anyOf": choices}
    checked = {"if": _ref("unset" if _NULL in given else "as_text"), "else": own}
    # Editors complete the examples, and do not look for values under `else`.
    values = [value for each in choices for value in _values_of(each)]
    return checked | ({"examples": values} if values else {})


def _values_of(schema: Schema) -> list[object]:
    if schema.get("type") == "boolean" and "const" not in schema:
        return [True, False]
    return [schema["const"]] if "const" in schema else list(schema.get("enum", ()))


def _widened(schema: Schema) -> Schema:
    """A number counts as text too, as in `path: 2024`."""
    return {"type": ["string", "number"]} if schema == {"type": "string"} else schema


def _component(entry: ReferenceEntry, registry: Registry) -> Schema:
    schema = _object(entry)
    # These are described once, in the schema of any component of this kind.
    schema["properties"] |= dict.fromkeys(("type", "_target_", *registry.shared_keys), True)
    if registry is SOURCES:  # a source of a mix may have its own
        schema["properties"].setdefault("transforms", _or_unset(_ref("transforms")))
    if (registry, entry.name) == (TRANSFORMS, "views"):
        schema["additionalProperties"] = _or_unset(_object(entry_of("view", SECTION, ViewSettings)))
    return schema


def _any_of(registry: Registry) -> Schema:
    """The section of a component, whose `type` says which options it has."""
    entries = entries_of(registry)
    names = [{"const": entry.name, "description": entry.summary} for entry in entries]
    shared = section(_SHARED_SECTIONS[registry]).options if registry in _SHARED_SECTIONS else []
    properties = {
        "type": {"anyOf": [*names, {"type": ["string", "null"]}]},
        "_target_": {"description": "A class or function to import, in place of a type."},
        **{each.name: _option(each, None) for each in shared if each.name in registry.shared_keys},
    }
    by_type = [
        {
            "if": {"required": ["type"], "properties": {"type": {"const": entry.name}}},
            "then": _ref(f"{entry.kind}.{entry.name}"),
        }
        for entry in entries
    ]
    return {
        **_A_MAPPING,
        "properties": properties,
        "if": _HAS_TARGET,
        "else": {"allOf": by_type},
    }


def _by_name(registry: Registry) -> Schema:
    """`transforms` and `decode`, in which an entry without a type has that of its name."""
    anything = _ref(f"any.{registry.kind}")

    def named(entry: ReferenceEntry) -> Schema:
        own = {"if": _says_what_it_is(), "else": _ref(f"{entry.kind}.{entry.name}")}
        return _or_unset({"allOf": [anything, own]}) | _described(entry.summary)

    properties = {entry.name: named(entry) for entry in entries_of(registry)}
    return _mapping(anything) | {"properties": properties}


def _says_what_it_is() -> Schema:
    return {"anyOf": [{"required": ["type"]}, _HAS_TARGET]}


def _names_plugins() -> Schema:
    """Or builds on other files, which may name some, or give a transform its type."""
    plugins = {"required": ["plugins"], "properties": {"plugins": {"not": {"enum": [None, []]}}}}
    return {"anyOf": [plugins, {"required": ["defaults"]}]}


def _known_types() -> Schema:
    """Without plugins, a type that is not registered is a mistake."""

    def known(registry: Registry) -> Schema:
        names = {"anyOf": [{"enum": [*sorted(registry.factories), None]}, _ref("as_text")]}
        return {"properties": {"type": names}}

    def each_known(registry: Registry) -> Schema:
        advice = f"There is no {registry.kind} of this name. Check its spelling, or add a type."
        unknown = {"required": ["type"], "errorMessage": advice}
        others_have_a_type = {
            "properties": dict.fromkeys(sorted(registry.factories), True),
            "additionalProperties": {"if": _says_what_it_is(), "else": unknown},
        }
        return {"allOf": [{"additionalProperties": known(registry)}, others_have_a_type]}

    properties = {name: known(registry) for name, registry in _TYPED_SECTIONS.items()}
    properties |= {name: each_known(registry) for name, registry in NAMED_SECTIONS.items()}
    return {"properties": properties}
