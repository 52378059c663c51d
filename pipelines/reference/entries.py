"""An entry of the reference for each component and each section."""

import inspect
import json
from collections.abc import Callable
from typing import Any, NamedTuple

from pipelines.assembly.transforms import Calling
from pipelines.components.options import annotation_of, options_of
from pipelines.components.registry import BY_TITLE, COLLATES, DECODERS, Registry
from pipelines.components.targets import lacks_argument
from pipelines.config.settings import (
    DecodeSettings,
    LoaderSettings,
    RaySettings,
    Settings,
    ShardingSettings,
    SubsetSettings,
)
from pipelines.config.transform_order import Placing
from pipelines.reference.docstrings import described
from pipelines.storage.settings import StorageSettings

SECTION = "section"
REQUIRED = inspect.Parameter.empty

_SECTIONS: dict[str, tuple[type, ...]] = {
    "config": (Settings,),
    "loader": (LoaderSettings,),
    "loader.ray": (RaySettings,),
    "subset": (SubsetSettings,),
    "storage": (StorageSettings,),
    "sharding": (ShardingSettings,),
    "decode": (DecodeSettings,),
    "transforms": (Placing, Calling),
}


class Option(NamedTuple):
    name: str
    annotation: Any
    default: Any
    description: str

    @property
    def spelled_default(self) -> str:
        return json.dumps(self.default, default=repr, separators=(",", ":"))


class ReferenceEntry(NamedTuple):
    name: str
    kind: str
    """A registry's, or `SECTION`."""
    factory: Callable[..., Any]
    summary: str
    details: str
    options: list[Option]
    takes_other_options: bool


def all_entries() -> list[ReferenceEntry]:
    components = (entry for registry in BY_TITLE.values() for entry in entries_of(registry))
    return [*map(section, _SECTIONS), *components]


def entries_of(registry: Registry) -> list[ReferenceEntry]:
    return [_component(name, registry) for name in sorted(registry.factories)]


def section(name: str) -> ReferenceEntry:
    first, *others = (entry_of(name, SECTION, settings) for settings in _SECTIONS[name])
    options = [option for entry in (first, *others) for option in entry.options]
    if name == "decode":
        options = [each._replace(name=DecodeSettings.key_of(each.name)) for each in options]
    return first._replace(options=options)


def _component(name: str, registry: Registry) -> ReferenceEntry:
    factory = registry.factories[name]
    entry = entry_of(name, registry.kind, factory)
    if registry in (COLLATES, DECODERS) and lacks_argument(factory, {}):
        # A function that is itself the component gets these from the loader.
        given = options_of(factory)[0].name, "sample"
        return entry._replace(options=[each for each in entry.options if each.name not in given])
    return entry


def entry_of(name: str, kind: str, factory: Callable[..., Any]) -> ReferenceEntry:
    summary, details, arguments = described(factory)
    parameters = options_of(factory)
    options = [
        Option(each.name, annotation_of(factory, each), each.default, arguments.get(each.name, ""))
        for each in parameters
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    ]
    # The docstring has the important ones first. A signature must keep its released order.
    places = {name: place for place, name in enumerate(arguments)}
    options.sort(key=lambda option: places.get(option.name, len(places)))
    takes_others = any(each.kind is each.VAR_KEYWORD for each in parameters)
    return ReferenceEntry(name, kind, factory, summary, details, options, takes_others)
