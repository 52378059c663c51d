"""From a config to a loader."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pipelines.assembly.pipeline import assemble
from pipelines.config.arguments import parse_arguments
from pipelines.config.compose import compose, to_plain
from pipelines.loader import Loader


def load(*arguments: str | os.PathLike[str]) -> Loader:
    """A loader from the command line's arguments: `load("dataset=en_hi", "loader.workers=8")`."""
    return build(compose(parse_arguments(arguments)))


def build(
    config: Mapping[Any, Any] | str | os.PathLike[str] | None = None,
    *,
    source: Any = None,
    transforms: Iterable[Callable[..., Any]] = (),
    collate: Callable[[list[Any]], Any] | None = None,
) -> Loader:
    """A loader from a dict, a DictConfig or the path of a YAML file.

    `source` replaces the config's source, `transforms` run after the config's, and `collate`
    makes each batch from a list of samples.
    """
    return Loader(assemble(to_plain(config), source, transforms, collate))
