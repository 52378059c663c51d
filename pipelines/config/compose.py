"""Composes a config without touching the state of a Hydra application around it."""

import copy
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any, cast

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.config_search_path_impl import ConfigSearchPathImpl
from hydra.errors import HydraException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, flag_override
from omegaconf.errors import MissingMandatoryValue, OmegaConfBaseException

from pipelines.config.arguments import Invocation, file_invocation
from pipelines.config.search import PRIMARY
from pipelines.config.settings import Live, Settings
from pipelines.core.errors import ConfigError


def compose(invocation: Invocation) -> DictConfig:
    if invocation.flags:
        raise ConfigError(f"{invocation.flags[0]} works only on the command line.\nLeave it out.")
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
        config = loader.load_configuration(
            PRIMARY, invocation.overrides, RunMode.RUN, from_shell=False
        )
    OmegaConf.set_struct(config, False)
    del config["hydra"]
    return config


def to_plain(config: Mapping[Any, Any] | str | os.PathLike[str] | None) -> dict[str, Any]:
    """A config of any accepted kind as plain values, with its interpolations resolved."""
    if isinstance(config, str | os.PathLike):
        config = compose(file_invocation(config))
    if not isinstance(config, Mapping | None):
        raise ConfigError(
            f"The config is a {type(config).__name__}.\nGive a dict, a DictConfig or a YAML path."
        )
    with as_config_errors():
        if not isinstance(config, DictConfig):
            referable = {"seed": Settings.seed, "split": Settings.split}
            config = OmegaConf.create(
                {**referable, **_with_live_sources_held(config or {})},
                flags={"allow_objects": True},
            )
        plain = _resolved(config)
        if isinstance(plain.get("subset"), dict) and plain["subset"].get("splits"):
            # The splits are cut from the training files, so that is the source's ${split}.
            config = copy.deepcopy(config)
            with flag_override(config, ["readonly", "struct"], False):
                config.split = "train"
            plain["source"] = _resolved(config).get("source")
    if "dataset" in plain or "defaults" in plain:
        raise ConfigError(
            "A preset cannot be chosen with a key of the config.\n"
            'In a YAML file write `defaults: [{dataset: NAME}]`; in Python, load("dataset=NAME").'
        )
    return plain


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


def _resolved(config: DictConfig) -> dict[str, Any]:
    return cast(dict[str, Any], OmegaConf.to_container(config, resolve=True, throw_on_missing=True))


@contextmanager
def as_config_errors() -> Iterator[None]:
    """Shortens the errors of Hydra and OmegaConf."""
    try:
        yield
    except MissingMandatoryValue as error:
        raise ConfigError(f"{error.full_key} is required. Add {error.full_key}=VALUE.") from None
    except OverrideParseException as error:
        raise ConfigError(
            f"The override {error.override.lstrip('+')} cannot be read.\n"
            "Write KEY=VALUE, KEY=[a,b] or KEY={a:1,b:2}, in quotes for the shell."
        ) from None
    except (HydraException, OmegaConfBaseException) as error:
        causes = [each for each in (error, error.__cause__) if each and str(each)]
        text = ": ".join(str(each).split("\n\n")[0].split("\n    full_key")[0] for each in causes)
        key = getattr(causes[-1], "full_key", None) if causes else None
        raise ConfigError(f"{key}: {text}" if key else text) from None
