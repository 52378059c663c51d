"""Finds the typos in an `eval` section without making anything, so that training finds them."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from omegaconf import MISSING, DictConfig

from pipelines.components.options import checked_options, takes_option
from pipelines.components.registry import (
    COLLATES,
    DECODERS,
    NAMED_SECTIONS,
    SHARDINGS,
    SOURCES,
    TRANSFORMS,
    Registry,
)
from pipelines.components.targets import HYDRA_KEYS, resolve
from pipelines.config.search import NAMING_KEYS
from pipelines.config.settings import (
    LoaderSettings,
    Settings,
    ShardingSettings,
    SubsetSettings,
    refuse_misplaced,
)
from pipelines.config.transform_order import Placing
from pipelines.core.errors import ConfigError, suggest

_FIXED_KEYS = ("split", "eval", "action")
_CUTTING_KEYS: dict[str, Any] = dict.fromkeys(("splits", "stratify", "key", "group"))
_CUTTING_KEYS |= {"seed": 0, "order": "random"}
_OF_THE_SAME_DATA = {"weights", "temperature", "size", "by", "stages", "window", "stride"}
_PLAIN_SECTIONS = {("loader",): LoaderSettings, ("subset",): SubsetSettings}
_REGISTRIES: dict[tuple[str, ...], Registry] = {
    ("source",): SOURCES,
    ("collate",): COLLATES,
    ("sharding",): SHARDINGS,
}
_SHARED = {SHARDINGS: ShardingSettings, TRANSFORMS: Placing}


class Component(NamedTuple):
    factory: Callable[..., Any]
    beside: tuple[str, ...] = ()
    """The keys of its section that are not its own options."""
    is_target: bool = False

    def takes(self, key: str) -> bool:
        return key in self.beside or takes_option(self.factory, key)


def component_at(path: tuple[str, ...], section: Mapping[Any, Any]) -> Component | None:
    """What the section at `path` of a config describes, if it says."""
    registry, where = _registry_at(path), _place(path)
    shared = registry.shared_keys if registry else ()
    if target := section.get("_target_"):
        calling = ("fields", "input") if registry is TRANSFORMS else ()
        return Component(resolve(target, f"{where}._target_"), (*shared, *calling), True)
    if path in _PLAIN_SECTIONS:
        return Component(_PLAIN_SECTIONS[path])
    shared += ("transforms",) if registry is SOURCES and len(path) > 1 else ()
    defaults = {TRANSFORMS: path[-1], DECODERS: path[-1], SHARDINGS: "interleaved"}
    if registry and (name := section.get("type") or defaults.get(registry)):
        try:
            return Component(registry.find(str(name), where), ("type", *shared))
        except ConfigError as error:
            raise ConfigError(f"{where}: {error}") from None
    return None


def check_eval(section: dict[str, Any], config: DictConfig) -> None:
    refuse_misplaced(section, "eval.")
    if fixed := [key for key in _FIXED_KEYS if key in section]:
        raise ConfigError(f"eval.{fixed[0]} cannot differ in evaluation.\nMove it out of eval.")
    checked_options(Settings, _given(section), "eval")
    _check_sections(section, config, ())
    _refuse_other_cut(section, config)
    steps = section.get("transforms") or {}
    for name, step in steps.items():
        known = [*(config.get("transforms") or ()), *steps]
        if step.get("before") not in (None, *known):
            raise ConfigError(
                f'eval.transforms.{name}.before: there is no transform "{step["before"]}". '
                + suggest(step["before"], known)
            )


def _check_sections(sections: dict[str, Any], usual: Any, path: tuple[str, ...]) -> None:
    for key, section in sections.items():
        if not isinstance(section, dict):
            continue
        below = usual.get(key) if isinstance(usual, Mapping) else None
        is_own = section.keys() & NAMING_KEYS or not isinstance(below, Mapping)
        place = (*path, key)
        if component := component_at(place, section if is_own else below or {}):
            skipped = (*component.beside, *HYDRA_KEYS)
            options = {name: each for name, each in _given(section).items() if name not in skipped}
            _check_options(component, options, _place(place))
        if (registry := _registry_at(place)) in _SHARED:
            shared = {name: section[name] for name in registry.shared_keys if name in section}
            checked_options(_SHARED[registry], shared, _place(place))
        _check_sections(section, below, place)


def _check_options(component: Component, options: dict[str, Any], where: str) -> None:
    for name, value in options.items():
        # A value may be part of a mapping, or describe an object, and then only its name is sure.
        is_whole = not (component.is_target or isinstance(value, dict))
        if is_whole or not component.takes(name):
            checked_options(component.factory, {name: value}, where, component.beside)


def _refuse_other_cut(section: dict[str, Any], config: DictConfig) -> None:
    usual, own = config.get("subset"), section.get("subset") or {}
    if not (isinstance(usual, Mapping) and usual.get("splits") and own.get("splits", True)):
        return
    source = section.get("source") or {}
    if source.keys() - _OF_THE_SAME_DATA:
        return
    changed = [f"subset.{key}" for key in _CUTTING_KEYS if _differs(key, own, usual)]
    # Consecutive ranges are cut by rows, whatever the windows.
    if usual.get("order") != "sequential" or usual.get("group"):
        changed += [
            f"source.{key}"
            for key in ("window", "stride")
            if key in source and source[key] != (config.get("source") or {}).get(key)
        ]
    if changed:
        raise ConfigError(
            f"eval.{changed[0]} would cut the splits anew, so that evaluation gets samples "
            f"of training.\nSet {changed[0]} for both."
        )


def _differs(key: str, own: Mapping[str, Any], usual: Mapping[str, Any]) -> bool:
    default = _CUTTING_KEYS[key]
    return key in own and bool((own[key] or default) != (usual.get(key) or default))


def _registry_at(path: tuple[str, ...]) -> Registry | None:
    if path[0] in NAMED_SECTIONS:
        return NAMED_SECTIONS[path[0]] if len(path) == 2 else None
    if len(path) == 5 and path[:2] == ("source", "sources") and path[3] == "transforms":
        return TRANSFORMS
    is_in_mix = len(path) > 2 and path[-2] == "sources" and _registry_at(path[:-2]) is SOURCES
    return SOURCES if is_in_mix else _REGISTRIES.get(path)


def _given(section: dict[str, Any]) -> dict[str, Any]:
    """Without the values that are left for later, which training does not need."""
    return {
        key: value
        for key, value in section.items()
        if not (isinstance(value, str) and value == MISSING)
    }


def _place(path: tuple[str, ...]) -> str:
    return ".".join(["eval", *map(str, path)])
