"""Reads the arguments, runs each job's action and turns errors into exit codes."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NoReturn

from omegaconf import DictConfig

from pipelines.cli import actions  # noqa: F401  (importing registers them)
from pipelines.cli.actions.run import RunAction
from pipelines.cli.overview import overview
from pipelines.cli.process_group import process_group
from pipelines.cli.terminal import labelled
from pipelines.components.registry import ACTIONS
from pipelines.config.arguments import parse_arguments
from pipelines.config.launch import launch
from pipelines.config.plain import to_plain
from pipelines.config.settings import read_settings
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import notice

BAD_DATA, BAD_CONFIG, INTERRUPTED = 1, 2, 130


def main() -> NoReturn:
    arguments = sys.argv[1:]
    if isinstance(sys.stdout, io.TextIOWrapper):  # a field's name may be Hindi in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    if not arguments or {"-h", "--help"} & set(arguments):
        print(overview())
        sys.exit(0)
    codes = [0]

    def job(config: DictConfig, overrides: list[str], is_swept: bool) -> None:
        swept = [each.lstrip("+").replace("'", "") for each in overrides] if is_swept else None
        with _reported(codes):  # a job that fails does not end a multirun
            plain = to_plain(config, overrides)
            section = read_settings(plain).action or {}
            for key in ("rank", "world_size"):
                if key in section:
                    raise ConfigError(
                        f'action.{key} is not an option. Did you mean "sharding.{key}"?'
                    )
            action = ACTIONS.create(section, "action", default="run")
            if isinstance(action, RunAction):
                action(plain, swept)
                return
            if swept is not None:
                print(labelled({"job": [" ".join(swept)]}))
            codes.append(action(plain) or 0)

    try:
        with _reported(codes), process_group():
            launch(parse_arguments(arguments), job)
            sys.stdout.flush()
    except KeyboardInterrupt:
        notice("Interrupted.")
        codes.append(INTERRUPTED)
    sys.exit(max(codes))


@contextmanager
def _reported(codes: list[int]) -> Iterator[None]:
    try:
        yield
    except (ConfigError, DataError) as error:
        notice(f"Error: {error}", any_rank=True)
        codes.append(BAD_CONFIG if isinstance(error, ConfigError) else BAD_DATA)
    except BrokenPipeError:  # as after `| head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
