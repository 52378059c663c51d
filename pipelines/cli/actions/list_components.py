"""The `list` action."""

import inspect
import json
import sys
import textwrap
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import packages_distributions
from pathlib import Path
from typing import Any

from pipelines.components.discovery import import_plugins
from pipelines.components.options import options_of
from pipelines.components.registry import ACTIONS, BY_TITLE, COLLATES, DECODERS
from pipelines.components.shipped import shipped_folder
from pipelines.components.targets import lacks_argument
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError


@ACTIONS.add("list")
@dataclass(frozen=True)
class ListAction:
    """Shows every component with its options, their defaults, and where it comes from."""

    def __call__(self, config: dict[str, Any]) -> None:
        failures: list[ConfigError] = []
        import_plugins(read_settings(config).plugin_names, failures.append)
        for title, registry in BY_TITLE.items():
            print(title)
            for name, factory in sorted(registry.factories.items()):
                print(f"  {name}  ({_origin(factory)})")
                summary = " ".join((factory.__doc__ or "").split("\n\n")[0].split())
                takes_samples = registry in (COLLATES, DECODERS) and lacks_argument(factory, {})
                options = " ".join(map(_spelled, options_of(factory)[1 if takes_samples else 0 :]))
                for text in filter(None, (summary, options)):
                    indent = " " * 6
                    print(textwrap.fill(text, 80, initial_indent=indent, subsequent_indent=indent))
            print()
        if failures:
            raise ConfigError("\n".join(map(str, failures)))


def _origin(factory: Callable[..., Any]) -> str:
    package = factory.__module__.partition(".")[0]
    file = getattr(sys.modules.get(factory.__module__), "__file__", None)
    if package == "pipelines" or file is None:
        return "built in" if package == "pipelines" else package
    if Path(file).is_relative_to(shipped := shipped_folder("plugins")):
        return f"plugins/{Path(file).relative_to(shipped).parts[0]}"
    installed = packages_distributions().get(package)
    return f"{factory.__module__}, from {installed[0]}" if installed else str(file)


def _spelled(option: inspect.Parameter) -> str:
    if option.kind in (option.VAR_POSITIONAL, option.VAR_KEYWORD):
        return "..."
    if option.default is option.empty:
        return f"{option.name}=REQUIRED"
    value = json.dumps(option.default, default=repr, separators=(",", ":")).strip('"')
    return f"{option.name}={value}"
