"""What the first argument may name. Unlike an action, a command needs no config."""

from collections.abc import Callable

COMMANDS: dict[str, Callable[[list[str]], None]] = {}
