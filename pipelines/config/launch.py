"""Runs an invocation through `@hydra.main`, which does multiruns and prints configs."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import hydra
from hydra.core.config_search_path import ConfigSearchPath
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig

from pipelines.config.arguments import Invocation
from pipelines.config.compose import as_config_errors
from pipelines.config.search import PRIMARY

Task = Callable[[DictConfig, list[str] | None], None]
"""Takes a job's config and, in a multirun, that job's overrides."""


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
        swept = [override.lstrip("+").replace("'", "") for override in run.overrides.task]
        task(config, swept if run.mode == RunMode.MULTIRUN else None)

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
