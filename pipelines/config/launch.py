"""Runs the jobs of a command, or prints its config. `@hydra.main` does both, except for a node."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from typing import Any

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipelines.config.application import sweep
from pipelines.config.arguments import Application, Invocation
from pipelines.config.compose import as_config_errors
from pipelines.config.nodes import own_copy
from pipelines.config.plain import composed, to_plain
from pipelines.config.search import PRIMARY
from pipelines.config.secrets import printing_without_secrets
from pipelines.core.errors import ConfigError
from pipelines.core.urls import without_secrets

Task = Callable[[Callable[[], dict[str, Any]], list[str] | None], None]
"""Takes a function that reads a job's config and, in a multirun, that job's overrides."""


class _OurConfigs(SearchPathPlugin):
    url = ""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.url:
            search_path.append("pipelines", self.url)


def launch(invocation: Invocation, task: Task) -> None:
    prints = any(flag.startswith(("--cfg", "--info", "--help")) for flag in invocation.flags)
    with as_config_errors(), printing_without_secrets() if prints else nullcontext():
        if invocation.application:
            _launch_on_node(invocation, invocation.application, task)
            return
        if "--resolve" in invocation.flags:
            with composed(invocation) as config:
                own_copy(config)  # which refuses interpolations that Hydra would never finish
        _launch_with_hydra(invocation, task)


def _launch_with_hydra(invocation: Invocation, task: Task) -> None:
    Plugins.instance().register(_OurConfigs)

    @hydra.main(config_path=None, config_name=PRIMARY, version_base="1.3")
    def job(config: DictConfig) -> None:
        run = HydraConfig.get()
        overrides: Any = OmegaConf.to_container(run.overrides.task)
        swept = _as_typed(overrides) if run.mode == RunMode.MULTIRUN else None
        task(partial(to_plain, config, overrides), swept)

    # A multirun always writes folders, so they go where they vanish unless the user names a place.
    with tempfile.TemporaryDirectory(prefix="pipelines-") as scratch:
        # Without HYDRA_FULL_ERROR, Hydra prints errors itself and exits with 1.
        variables = {"HYDRA_FULL_ERROR": "1", "PIPELINES_SWEEP_DIR": scratch}
        with _as_started_with(invocation, variables):
            job()


def _launch_on_node(invocation: Invocation, application: Application, task: Task) -> None:
    def read(job: Invocation) -> dict[str, Any]:
        with composed(job) as config:
            return to_plain(config, job.overrides)

    flags = invocation.flags
    if odd := [flag for flag in flags if flag not in ("--multirun", "--resolve", "--cfg=job")]:
        raise ConfigError(f"{odd[0]} does not go with --node.\nPass it to the application itself.")
    if "--cfg=job" in flags:
        with composed(invocation) as config:
            print(OmegaConf.to_yaml(own_copy(config), resolve="--resolve" in flags), end="")
    elif "--multirun" in flags:
        for job, outer in sweep(invocation, application):
            task(partial(read, job), _as_typed([*outer, *job.overrides]))
    else:
        task(partial(read, invocation), None)


def _as_typed(overrides: list[str]) -> list[str]:
    return [without_secrets(override.lstrip("+")).replace("'", "") for override in overrides]


@contextmanager
def _as_started_with(invocation: Invocation, variables: dict[str, str]) -> Iterator[None]:
    """`@hydra.main` takes these from the process, and from nowhere else."""
    usual_arguments, usual_variables = sys.argv, dict(os.environ)
    sys.argv = [sys.argv[0], *invocation.flags, *invocation.overrides]
    os.environ.update(variables)
    _OurConfigs.url = invocation.search.url  # Hydra makes the instance, with no arguments
    try:
        yield
    finally:
        sys.argv, _OurConfigs.url = usual_arguments, ""
        os.environ.clear()
        os.environ.update(usual_variables)
