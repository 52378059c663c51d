"""What the first argument may name. Unlike an action, a command needs no config."""

from collections.abc import Callable

from pipelines.cli.commands.help import print_help
from pipelines.cli.commands.init import init
from pipelines.cli.commands.schema import print_schema

COMMANDS: dict[str, Callable[[list[str]], None]] = {
    "help": print_help,
    "init": init,
    "schema": print_schema,
}
