"""A config of any accepted kind becomes plain values, for one split."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from omegaconf import DictConfig

from pipelines.config.application import compose_application, node_of
from pipelines.config.arguments import Invocation, parse_arguments, refuse_flags
from pipelines.config.compose import as_config_errors, compose, without_hydra
from pipelines.config.editing import changes_of, overridden
from pipelines.config.evaluation import merge_eval
from pipelines.config.nodes import own_copy, resolved, set_split
from pipelines.config.resolvers import hydra_resolvers
from pipelines.core.errors import ConfigError


def read_arguments(
    arguments: Iterable[str | os.PathLike[str]], file: str | os.PathLike[str] | None = None
) -> dict[str, Any]:
    invocation = parse_arguments(arguments, file)
    refuse_flags(invocation)
    with composed(invocation) as config:
        return to_plain(config, invocation.overrides)


def read_config(
    config: Mapping[Any, Any] | str | os.PathLike[str] | None, overrides: Sequence[str] = ()
) -> dict[str, Any]:
    if isinstance(config, str | os.PathLike):
        return read_arguments(overrides, config)
    if not isinstance(config, Mapping | None):
        raise ConfigError(
            f"The config is a {type(config).__name__}.\nGive a dict, a DictConfig or a YAML path."
        )
    invocation = parse_arguments(overrides)
    refuse_flags(invocation)
    with as_config_errors(), hydra_resolvers(lambda: compose(parse_arguments([]))):
        node = overridden({} if config is None else config, invocation)
        return to_plain(node, invocation.overrides)


@contextmanager
def composed(invocation: Invocation) -> Iterator[DictConfig]:
    """The config with its overrides. Its interpolations can be resolved within the block."""
    application = invocation.application
    with as_config_errors(), hydra_resolvers(lambda: whole):
        if application:
            whole = compose_application(application)
            yield overridden(node_of(whole, application), invocation)
        else:
            whole = compose(invocation)
            yield without_hydra(whole)


def to_plain(config: DictConfig, overrides: Sequence[str]) -> dict[str, Any]:
    """`overrides` have been applied to `config`, and are given so that they win over `eval`."""
    if config.keys() & {"dataset", "defaults"}:
        raise ConfigError(
            "A preset cannot be chosen with a key of the config.\n"
            'In a YAML file write `defaults: [{dataset: NAME}]`; in Python, load("dataset=NAME").'
        )
    with as_config_errors():
        own = own_copy(config)
        changes, is_training = changes_of(overrides), own.split == "train"
        merge_eval(own, changes, is_training)
        plain: dict[str, Any] = resolved(own)
        subset = plain.get("subset")
        if not is_training and isinstance(subset, dict) and subset.get("splits"):
            # The splits are cut from the training files, so that is their ${split}.
            set_split(own := own_copy(config), "train")
            merge_eval(own, changes, is_training)
            of_training = resolved(own)
            plain |= {key: of_training[key] for key in ("source", "decode") if key in of_training}
    return plain
