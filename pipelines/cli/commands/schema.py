"""`pipelines schema`: prints the JSON Schema of a config."""

import json

from pipelines.cli.commands.plugins import after_importing_plugins
from pipelines.core.errors import ConfigError, quoted
from pipelines.reference.schema import config_schema


def print_schema(arguments: list[str]) -> None:
    if others := after_importing_plugins(arguments):
        raise ConfigError(
            f"schema takes only plugins=[FILE], and not {quoted(others[0])}.\n"
            "To save the schema, add > schema.json."
        )
    print(json.dumps(config_schema(), indent=1))
