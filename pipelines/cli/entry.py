"""Reads the arguments, runs each job's action and turns errors into exit codes."""

import io
import os
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NoReturn

from pipelines.cli import actions  # noqa: F401  (importing registers them)
from pipelines.cli.actions.run import RunAction
from pipelines.cli.commands import COMMANDS
from pipelines.cli.overview import USAGES, overview
from pipelines.cli.process_group import process_group
from pipelines.cli.terminal import labelled
from pipelines.components.registry import ACTIONS
from pipelines.config.arguments import parse_arguments
from pipelines.config.launch import launch
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import notice
from pipelines.core.startup import INTERRUPTED

BAD_DATA, BAD_CONFIG = 1, 2


def main() -> NoReturn:
    codes = [0]
    try:
        _run(sys.argv[1:], codes)
    except KeyboardInterrupt:
        sys.unraisablehook = lambda _: None  # what was only half made may fail as it is deleted
        # If it struck within an `exec`, as in torch's imports, `python -m` would end by the signal.
        exec("")  # makes Python forget that
        notice("Interrupted.")
        codes.append(INTERRUPTED)
    sys.exit(max(codes))


def _run(arguments: list[str], codes: list[int]) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a field's name may be Hindi in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    if not arguments or {"-h", "--help"} & set(arguments):
        print(USAGES[arguments[0]] if arguments and arguments[0] in USAGES else overview())
        return
    if command := COMMANDS.get(arguments[0]):
        with _reported(codes):
            command(arguments[1:])
            sys.stdout.flush()
        return

    def job(read_config: Callable[[], dict[str, Any]], swept: list[str] | None) -> None:
        with _reported(codes):  # a job that fails does not end a multirun
            codes.append(_act(read_config(), swept))

    with _reported(codes), process_group():
        launch(parse_arguments(arguments), job)
        sys.stdout.flush()


def _act(config: dict[str, Any], swept: list[str] | None) -> int:
    section = read_settings(config).action or {}
    for key in ("rank", "world_size"):
        if key in section:
            raise ConfigError(f'action.{key} is not an option. Did you mean "sharding.{key}"?')
    action = ACTIONS.create(section, "action", default="run")
    if isinstance(action, RunAction):
        action(config, swept)
        return 0
    if swept is not None:
        print(labelled({"job": [" ".join(swept)]}))
    return action(config) or 0


@contextmanager
def _reported(codes: list[int]) -> Iterator[None]:
    try:
        yield
    except (ConfigError, DataError) as error:
        notice(f"Error: {error}", any_rank=True)
        codes.append(BAD_CONFIG if isinstance(error, ConfigError) else BAD_DATA)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
