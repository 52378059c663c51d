"""From a config to a loader."""

import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from pipelines.assembly.pipeline import assemble
from pipelines.config.plain import read_arguments, read_config
from pipelines.loader import Loader


def load(
    *arguments: str | os.PathLike[str],
    source: Any = None,
    transforms: Iterable[Callable[..., Any]] = (),
    collate: Callable[[list[Any]], Any] | None = None,
) -> Loader:
    """A loader from the command line's arguments: `load("dataset=en_hi", "loader.workers=8")`.

    The keywords are those of `build`.
    """
    return Loader(assemble(read_arguments(arguments), source, transforms, collate))


def build(
    config: Mapping[Any, Any] | str | os.PathLike[str] | None = None,
    *overrides: str,
    source: Any = None,
    transforms: Iterable[Callable[..., Any]] = (),
    collate: Callable[[list[Any]], Any] | None = None,
) -> Loader:
    """A loader from a dict, a DictConfig or the path of a YAML file, which is left unchanged.

    `overrides` are written as on the command line: `build(cfg.data, "split=val")`. `source` and
    `collate` replace the config's, and `transforms` run after the config's. `collate` makes each
    batch from a list of samples.
    """
    return Loader(assemble(read_config(config, overrides), source, transforms, collate))
