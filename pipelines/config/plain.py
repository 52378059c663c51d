"""A config of any accepted kind becomes plain values, for one split."""

import os
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from omegaconf import DictConfig

from pipelines.config.arguments import parse_arguments
from pipelines.config.compose import as_config_errors, compose
from pipelines.config.editing import changes_of, overridden
from pipelines.config.evaluation import merge_eval
from pipelines.config.nodes import own_copy, resolved, set_split
from pipelines.core.errors import ConfigError


def read_arguments(arguments: Iterable[str | os.PathLike[str]]) -> dict[str, Any]:
    invocation = parse_arguments(arguments)
    return to_plain(compose(invocation), invocation.overrides)


def read_config(
    config: Mapping[Any, Any] | str | os.PathLike[str] | None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    if isinstance(config, str | os.PathLike):
        invocation = parse_arguments(overrides, file=config)
        return to_plain(compose(invocation), invocation.overrides)
    if not isinstance(config, Mapping | None):
        raise ConfigError(
            f"The config is a {type(config).__name__}.\nGive a dict, a DictConfig or a YAML path."
        )
    invocation = parse_arguments(overrides)
    with as_config_errors():
        node = overridden({} if config is None else config, invocation)
    return to_plain(node, invocation.overrides)


def to_plain(config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """`overrides` have been applied to `config`, and are given so that they win over `eval`."""
    if config.keys() & {"dataset", "defaults"}:
        raise ConfigError(
            "A preset cannot be chosen with a key of the config.\n"
            'In a YAML file write `defaults: [{dataset: NAME}]`; in Python, load("dataset=NAME").'
        )
    with as_config_errors():
        changes, is_training = changes_of(overrides), config.get("split", "train") == "train"

        def settled(node: DictConfig) -> dict[str, Any]:
            merge_eval(node, changes, is_training)
            plain: dict[str, Any] = resolved(node)
            return plain

        plain = settled(own_copy(config))
        if (
            not is_training
            and isinstance(plain.get("subset"), dict)
            and plain["subset"].get("splits")
        ):
            # The splits are cut from the training files, so that is the source's ${split}.
            set_split(of_training := own_copy(config), "train")
            plain["source"] = settled(of_training).get("source")
    return plain
