"""Composes another application's config as its own `@hydra.main` would, for `--node`."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import product
from pathlib import Path

from hydra._internal.config_loader_impl import ConfigLoaderImpl
from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra._internal.core_plugins.file_config_source import FileConfigSource
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.plugins import Plugins
from hydra.plugins.config_source import ConfigResult
from hydra.types import RunMode
from omegaconf import DictConfig

from pipelines.config.arguments import Application, Invocation
from pipelines.config.inclusions import Inclusions
from pipelines.config.limits import check_interpolations
from pipelines.config.yaml_text import check_yaml_file
from pipelines.core.errors import ConfigError, suggest


class _CheckedFiles(FileConfigSource):
    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self._inclusions = Inclusions()

    @staticmethod
    def scheme() -> str:
        return "pipelines-application"

    def load_config(self, config_path: str) -> ConfigResult:
        path = Path(self.path, self._normalize_file_name(config_path))
        if path.is_file():
            check_yaml_file(path)
        result = super().load_config(config_path)
        check_interpolations(result.config, str(path))
        self._inclusions.add(config_path, result.config)
        return result


def compose_application(application: Application) -> DictConfig:
    """With its `hydra` node, none of which takes effect."""
    return _loader(application).load_configuration(
        Path(application.file).name, list(application.overrides), RunMode.RUN, from_shell=False
    )


def node_of(config: DictConfig, application: Application) -> DictConfig:
    check_interpolations(config, application.file)
    node, names = config, application.node.split(".")
    for at, name in enumerate(names):
        if name not in list(node) or (node is config and name == "hydra"):
            known = [".".join([*names[:at], str(key)]) for key in node if key != "hydra"]
            raise ConfigError(
                f'{application.file} has no node "{application.node}". '
                + suggest(".".join(names[: at + 1]), known)
            )
        if not isinstance(child := node[name], DictConfig):
            raise ConfigError(
                f"{application.file}: {'.'.join(names[: at + 1])} is {child!r}, not a section.\n"
                "Give --node the key under which `source` stands."
            )
        node = child
    return node


def sweep(
    invocation: Invocation, application: Application
) -> Iterator[tuple[Invocation, list[str]]]:
    """Each job of a multirun, and its overrides of the application, whose launcher is not used."""
    parser = OverridesParser.create(_loader(application))

    def jobs(overrides: list[str]) -> list[list[str]]:
        parsed = parser.parse_overrides(overrides)
        deleted = [each.input_line or "" for each in parsed if each.is_delete()]
        [batch] = BasicSweeper.split_arguments([o for o in parsed if not o.is_delete()], None)
        return [[*job, *deleted] for job in batch]

    for outer, inner in product(jobs(application.overrides), jobs(invocation.overrides)):
        own = application._replace(overrides=outer)
        yield replace(invocation, overrides=inner, application=own), outer


def _loader(application: Application) -> ConfigLoaderImpl:
    Plugins.instance().register(_CheckedFiles)
    main, *others = (f"{_CheckedFiles.scheme()}://{each}" for each in application.folders)
    path = create_config_search_path(main)
    for folder in others:
        path.prepend("command-line", folder, SearchPathQuery(provider="schema"))
    return ConfigLoaderImpl(path)
