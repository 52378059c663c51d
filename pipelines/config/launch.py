"""Runs an invocation through `@hydra.main`, which does multiruns and prints configs."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import cast

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from pipelines.config.arguments import Invocation
from pipelines.config.compose import as_config_errors
from pipelines.config.search import PRIMARY

Task = Callable[[DictConfig, list[str], bool], None]
"""Takes a job's config, its overrides, and whether it is part of a multirun."""


class _OurConfigs(SearchPathPlugin):
    url = ""

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        search_path.append("pipelines", self.url)


def launch(invocation: Invocation, task: Task) -> None:
    _OurConfigs.url = invocation.search.url  # Hydra makes the instance, with no arguments
    Plugins.instance().register(_OurConfigs)

    @hydra.main(config_path=None, config_name=PRIMARY, version_base="1.3")
    def job(config: DictConfig) -> None:
        run = HydraConfig.get()
        overrides = OmegaConf.to_container(run.overrides.task)
        task(config, cast(list[str], overrides), run.mode == RunMode.MULTIRUN)

    # A multirun always writes folders, so they go where they vanish unless the user names a place.
    with tempfile.TemporaryDirectory(prefix="pipelines-") as scratch:
        # Without HYDRA_FULL_ERROR, Hydra prints errors itself and exits with 1.
        variables = {"HYDRA_FULL_ERROR": "1", "PIPELINES_SWEEP_DIR": scratch}
        arguments = [*invocation.flags, *invocation.overrides]
        with _as_started_with(arguments, variables), as_config_errors():
            job()


@contextmanager
def _as_started_with(arguments: list[str], variables: dict[str, str]) -> Iterator[None]:
    """`@hydra.main` takes these from the process, and from nowhere else."""
    usual_arguments, usual_variables = sys.argv, dict(os.environ)
    sys.argv = [sys.argv[0], *arguments]
    os.environ.update(variables)
    try:
        yield
    finally:
        sys.argv = usual_arguments
        os.environ.clear()
        os.environ.update(usual_variables)
