"""Private copies of configs, in which interpolations lead where they did in the original."""

import copy
import re
from collections.abc import Mapping
from typing import Any

from omegaconf import Container, DictConfig, OmegaConf

from pipelines.config.limits import check_interpolations, check_values
from pipelines.config.settings import Live, Settings

_REFERENCE = re.compile(r"\$\{(\.*)([\w.-]+)\}")


def own_copy(config: Mapping[Any, Any], content: dict[Any, Any] | None = None) -> DictConfig:
    """A copy that takes any key, within a copy of the application that `config` is a node of.

    `content` stands in place of the config's own.
    """
    content = {"split": Settings.split, **(content_of(config) if content is None else content)}
    own = OmegaConf.create(
        content, flags={"allow_objects": True, "readonly": False, "struct": False}
    )
    if isinstance(config, DictConfig):
        _put_in_place_of(config, own)
        root = own._get_root()
        # A resolver that caches must give the caller and every copy the same value.
        root._metadata.resolver_cache = config._get_root()._metadata.resolver_cache
        lacks_split = isinstance(root, DictConfig) and "split" not in root.keys()  # noqa: SIM118
        if lacks_split and not OmegaConf.is_interpolation(own, "split"):
            OmegaConf.update(root, "split", f"${{{own._get_full_key('split')}}}", force_add=True)
    check_interpolations(own)
    return own


def content_of(config: Mapping[Any, Any]) -> dict[Any, Any]:
    """As new dicts and lists, with the interpolations as they were written."""
    if not isinstance(config, DictConfig):
        held = {"seed": Settings.seed, **_with_live_sources_held(config)}
        check_values(held)
        config = OmegaConf.create(held, flags={"allow_objects": True})
    content: Any = OmegaConf.to_container(config)
    return dict(content)


def resolved(node: Any, throw_on_missing: bool = True) -> Any:
    return OmegaConf.to_container(node, resolve=True, throw_on_missing=throw_on_missing)


def escaped(value: Any) -> Any:
    """A resolved value that can go back into a config without being resolved again."""
    if isinstance(value, dict):
        return {key: escaped(item) for key, item in value.items()}
    if isinstance(value, list):
        return [escaped(item) for item in value]
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", value) if isinstance(value, str) else value


def set_split(config: DictConfig, split: Any) -> None:
    """Paths may use an application's key for the split, and must then follow."""
    root, written = config._get_root(), _REFERENCE.fullmatch(str(config._get_node("split")))
    if written and root is not config:  # split: ${stage}
        owner, key = config._resolve_key_and_root(written[1] + written[2])
        OmegaConf.update(owner, key, split, force_add=True)
        return
    if isinstance(root, DictConfig) and root.get("split") == config.get("split"):
        OmegaConf.update(root, "split", split, force_add=True)
    config.split = split


def _put_in_place_of(node: Container, own: Container) -> None:
    parent, key = node._get_parent_container(), node._key()
    if parent is None:
        return
    own_parent: Any = copy.deepcopy(parent)
    OmegaConf.set_readonly(own_parent, False)
    _put_in_place_of(parent, own_parent)
    own._set_parent(own_parent)
    own._set_key(key)
    # A copy that the caller made has a parent too, but is not its child.
    if parent._get_child(key, validate_access=False) is node:
        own_parent.__dict__["_content"][key] = own


def _with_live_sources_held(config: Mapping[Any, Any]) -> Mapping[Any, Any]:
    """OmegaConf would take the lists, tuples and dicts that a mix is given for config."""
    source = config.get("source")
    if not (isinstance(source, dict) and isinstance(source.get("sources"), dict)):
        return config

    def held(each: Any) -> Any:
        is_section = isinstance(each, Mapping) and any(
            isinstance(each.get(key), str) for key in ("type", "_target_")
        )
        return each if each is None or is_section or isinstance(each, Live) else Live(each)

    sources = {name: held(each) for name, each in source["sources"].items()}
    return {**config, "source": {**source, "sources": sources}}
