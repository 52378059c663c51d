"""Applies the command line's overrides to a config that Hydra did not compose."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, TypeAlias

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf

from pipelines.config.arguments import Invocation
from pipelines.config.compose import compose, without_hydra
from pipelines.config.nodes import content_of, own_copy, set_split
from pipelines.config.search import GROUPS, refuse_two_sources, yield_to_chosen
from pipelines.core.errors import ConfigError

Changes: TypeAlias = dict[tuple[str, ...], Any]
"""The keys that overrides set, each with its value or `DELETED`."""
DELETED = object()


def overridden(config: Mapping[Any, Any], invocation: Invocation) -> DictConfig:
    """A copy of `config`, which takes the place that a YAML file has on the command line."""
    if invocation.search.file:
        raise ConfigError(
            f"There is a config, and also the file {invocation.search.file}.\nGive one of them."
        )
    content, overrides = content_of(config), _parsed(invocation.overrides)
    refuse_two_sources(content, invocation.search)
    yield_to_chosen(content, dict(invocation.search.chosen))
    if choices := [each.input_line or "" for each in overrides if not _sets_value(each)]:
        below = content_of(without_hydra(compose(replace(invocation, overrides=choices))))
        content = _merged(below, {key: each for key, each in content.items() if each is not None})
    own = own_copy(config, content)
    for override in filter(_sets_value, overrides):
        if override.key_or_group == "split" and not override.is_delete():
            set_split(own, override.value())
        else:
            ConfigLoaderImpl._apply_overrides_to_config([override], own)
    return own


def changes_of(overrides: Iterable[str]) -> Changes:
    changes: Changes = {}

    def add(path: tuple[str, ...], value: Any) -> None:
        if isinstance(value, dict) and value:
            for key, item in value.items():
                add((*path, key), item)
        else:
            changes.pop(path, None)  # so that the order stays that of the command line
            changes[path] = value

    for each in filter(_sets_value, _parsed(overrides)):
        if not each.is_hydra_override():
            add(tuple(each.key_or_group.split(".")), DELETED if each.is_delete() else each.value())
    return changes


def apply_changes(config: DictConfig, changes: Changes) -> None:
    for (*parents, key), value in changes.items():
        if value is not DELETED:
            OmegaConf.update(config, ".".join(map(str, [*parents, key])), value, force_add=True)
            continue
        section = OmegaConf.select(config, ".".join(parents))
        if isinstance(section, DictConfig) and key in list(section):
            del section[key]


def _parsed(overrides: Iterable[str]) -> list[Override]:
    return [OverridesParser.create().parse_override(each) for each in overrides]


def _sets_value(override: Override) -> bool:
    """The others choose from a config group."""
    if override.is_delete():
        return override.key_or_group not in GROUPS
    return override.is_force_add()


def _merged(below: Any, above: Any) -> Any:
    if not (isinstance(below, dict) and isinstance(above, dict)):
        return above
    return below | {key: _merged(below.get(key), value) for key, value in above.items()}
