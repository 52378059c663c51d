"""The `list` action."""

import textwrap
from dataclasses import dataclass
from typing import Any

from pipelines.components.discovery import import_plugins
from pipelines.components.registry import ACTIONS, BY_TITLE
from pipelines.components.shipped import origin_of
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError
from pipelines.reference.entries import REQUIRED, Option, entries_of


@ACTIONS.add("list")
@dataclass(frozen=True)
class ListAction:
    """Lists every component with its options and origin, and each plugin that fails."""

    def __call__(self, config: dict[str, Any]) -> None:
        failures: list[ConfigError] = []
        import_plugins(read_settings(config).plugin_names, failures.append)
        for title, registry in BY_TITLE.items():
            print(title)
            for entry in entries_of(registry):
                print(f"  {entry.name}  ({origin_of(entry.factory)})")
                options = [_spelled(option) for option in entry.options]
                others = ["..."] if entry.takes_other_options else []
                for text in filter(None, (entry.summary, " ".join(options + others))):
                    indent = " " * 6
                    print(textwrap.fill(text, 80, initial_indent=indent, subsequent_indent=indent))
            print()
        if failures:
            raise ConfigError("\n".join(map(str, failures)))


def _spelled(option: Option) -> str:
    value = "REQUIRED" if option.default is REQUIRED else option.spelled_default.strip('"')
    return f"{option.name}={value}"
