"""Refuses a config that is small as written, but has no end or is vast once it is spelled out."""

import re
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import yaml
from omegaconf import Container, ListConfig, Node, OmegaConf

from pipelines.core.errors import ConfigError

DEEPEST = 40
_MOST_VALUES = 20_000
_MOST_GROWTH = 10
"""A config that is large as written may grow to so many times its size."""
_CHARACTERS_A_VALUE = 100
_INTERPOLATION_PART = re.compile(r"\$\{|\}|(?:[\w.-]|\[\w+\])+")


class _Extent(NamedTuple):
    values: int
    depth: int


def check_yaml(root: yaml.Node, where: str) -> None:
    def parts(node: yaml.Node) -> Iterable[yaml.Node]:
        if isinstance(node, yaml.MappingNode):
            return (each for pair in node.value for each in pair)
        return node.value if isinstance(node, yaml.SequenceNode) else ()

    _check(root, parts, where, "aliases")


def check_values(root: dict[Any, Any]) -> None:
    def parts(value: Any) -> Iterable[Any]:
        if isinstance(value, dict):
            return value.values()
        return value if isinstance(value, list | tuple) else ()

    _check(root, parts, "The config", "repeated parts")


def check_interpolations(root: Container, where: str = "The config") -> None:
    """A loop is left to OmegaConf, which knows whether it is really taken."""
    _check(root, _parts_and_targets, where, "interpolations", refuses_loops=False)


def too_deep(where: str) -> ConfigError:
    return ConfigError(
        f"{where} is nested more than {DEEPEST} levels deep.\nLook for a bracket too many."
    )


def _check(
    root: Any,
    parts_of: Callable[[Any], Iterable[Any]],
    where: str,
    repeats: str,
    refuses_loops: bool = True,
) -> None:
    """Visits each part once, however often it is repeated."""
    extents: dict[int, _Extent | None] = {}
    written = 0

    def extent_of(node: Any, level: int) -> _Extent:
        nonlocal written
        if id(node) not in extents:
            if level > DEEPEST:
                raise too_deep(where)
            extents[id(node)] = None
            parts = [extent_of(part, level + 1) for part in parts_of(node)]
            own = 1 + len(_text_of(node)) // _CHARACTERS_A_VALUE
            written += own + len(parts)
            depth = max((part.depth + 1 for part in parts), default=0)
            extents[id(node)] = _Extent(own + sum(part.values for part in parts), depth)
        if extents[id(node)] is None and refuses_loops:
            raise ConfigError(f"{where} has a part that contains itself.\nWrite that part out.")
        return extents[id(node)] or _Extent(1, 0)

    whole = extent_of(root, 0)
    if whole.depth > DEEPEST:
        raise too_deep(where)
    if whole.values > (most := max(_MOST_VALUES, _MOST_GROWTH * written)):
        raise ConfigError(
            f"{where} has {whole.values:,} values once its {repeats} are spelled out, and at most "
            f"{most:,} can be read.\nUse fewer {repeats} within {repeats}."
        )


def _parts_and_targets(node: Node) -> list[Node]:
    """Any word of an interpolation may be a key, as in ${oc.select:a.b,0}."""
    content = node._value()
    if isinstance(node, Container) and isinstance(content, dict | list):
        return list(content.values() if isinstance(content, dict) else content)
    targets, depth = [], 0
    for part in _INTERPOLATION_PART.findall(_text_of(node)):
        if part in ("${", "}"):
            depth = max(0, depth + (1 if part == "${" else -1))
            if depth > DEEPEST:
                raise too_deep(f"The interpolation in {node._get_full_key(None)}")
        elif depth and (target := _target(node, part)) is not None:
            targets.append(target)
    return targets


def _target(origin: Node, key: str) -> Node | None:
    """The node that `key` names or the interpolation on the way there, with nothing resolved."""
    node: Any = origin if key.startswith(".") else origin._get_root()
    for _ in range(len(key) - len(key.lstrip("."))):
        node = None if node is None else node._get_parent_container()
    for name in re.findall(r"[\w-]+", key):
        if node is None or OmegaConf.is_interpolation(node):
            break
        content = node._value()
        if isinstance(node, ListConfig) and isinstance(content, list) and name.isdecimal():
            node = content[int(name)] if int(name) < len(content) else None
        else:
            node = content.get(name) if isinstance(content, dict) else None
    return node if isinstance(node, Node) and key.strip(".") else None


def _text_of(node: Any) -> str:
    value = node._value() if isinstance(node, Node) else None
    return value if isinstance(value, str) else ""
