"""Composes a config without touching the state of a Hydra application around it."""

import copy
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pipelines.config.arguments import Invocation
from pipelines.config.search import PRIMARY
from pipelines.core.errors import ConfigError


def compose(invocation: Invocation) -> DictConfig:
    """With its `hydra` node."""
    path = ConfigSearchPathImpl()
    path.append("hydra", "pkg://hydra.conf")
    path.append("pipelines", invocation.search.url)
    path.append("schema", "structured://")
    with as_config_errors():
        loader = ConfigLoaderImpl(path)
        # Hydra would merge in whatever a host application has stored under the same names.
        schemas: Any = loader.repository.get_schema_source()
        schemas.store = copy.copy(schemas.store)
        schemas.store.repo = {"hydra": schemas.store.repo["hydra"]}
        return loader.load_configuration(
            PRIMARY, invocation.overrides, RunMode.RUN, from_shell=False
        )


def without_hydra(config: DictConfig) -> DictConfig:
    return OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])


@contextmanager
def as_config_errors() -> Iterator[None]:
    """Shortens the errors of Hydra and OmegaConf."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise ConfigError(_required(error)) from None
    except OverrideParseException as error:
        raise ConfigError(
            f"The override {error.override.lstrip('+')} cannot be read.\n"
            "Write KEY=VALUE, KEY=[a,b] or KEY={a:1,b:2}, in quotes for the shell."
        ) from None
    except (HydraException, OmegaConfBaseException, RecursionError) as error:
        if _is_endless(error):
            key = getattr(error, "full_key", None)
            raise ConfigError(
                f"{key or 'The config'} refers to itself without end.\n"
                "Look for a circle among the interpolations or the `defaults` lists."
            ) from None
        causes = [each for each in (error, error.__cause__) if each and str(each)]
        text = ": ".join(str(each).split("\n\n")[0].split("\n    full_key")[0] for each in causes)
        key = getattr(causes[-1], "full_key", None) if causes else None
        raise ConfigError(f"{key}: {text}" if key else text) from None


def _is_endless(error: BaseException | None) -> bool:
    while error is not None and not isinstance(error, RecursionError):
        error = error.__cause__ or error.__context__
    return error is not None


def _required(error: MissingMandatoryValue) -> str:
    """Some presets take a path and others a root, which are easily mixed up."""
    message = f"{error.full_key} is required. Add {error.full_key}=VALUE"
    other = {"source.root": "path", "source.path": "root"}.get(str(error.full_key), "")
    section = OmegaConf.to_container(error.parent_node) if other else None
    given = section.get(other) if isinstance(section, dict) else None
    is_mixed_up = given and not str(given).startswith("*")  # which is a preset's own pattern
    return f"{message}, in place of source.{other}." if is_mixed_up else f"{message}."
