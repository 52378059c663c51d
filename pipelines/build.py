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
    """A loader from the command line's arguments: `load("my.yaml", "loader.workers=8")`.

    The keywords are those of `build`. Both work in a notebook and inside a Hydra application.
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

    The config may be a node of your application's, as in `build(cfg.data, "split=val")`. Its
    interpolations then lead to the application's other keys. In its paths, `${split}` follows the
    override, unless the application has a `split` of its own with another value.

    Args:
        overrides: As on the command line.
        source: A Dataset, a DataFrame, arrays or a stream, in place of the config's source.
        transforms: Functions of a sample, which run after the config's transforms.
        collate: Makes each batch from a list of samples, in place of the config's.
    """
    return Loader(assemble(read_config(config, overrides), source, transforms, collate))
