"""Standard input and named pipes, which can be read once and in order."""

import os
import stat
import sys
from collections.abc import Iterator
from contextlib import suppress

from pipelines.core.errors import ConfigError
from pipelines.storage.store import unreadable
from pipelines.storage.text import utf8_chunks
from pipelines.system.descriptors import is_parents_input

STANDARD_INPUT = "-"


def is_pipe(path: object) -> bool:
    if not isinstance(path, str):
        return False
    with suppress(OSError, ValueError):
        return path in (STANDARD_INPUT, "/dev/stdin") or stat.S_ISFIFO(os.stat(path).st_mode)
    return False


class Pipe:
    def __init__(self, path: str, encoding: str | None) -> None:
        self._path, self._encoding = path, encoding
        self.name = "standard input" if path == STANDARD_INPUT else path

    def chunks(self) -> Iterator[bytes]:
        """The text as UTF-8, decompressed if need be, as soon as it arrives."""
        try:
            is_input = self._path == STANDARD_INPUT
            with open(
                sys.stdin.fileno() if is_input else self._path, "rb", closefd=not is_input
            ) as file:
                _refuse_if_shared(file.fileno(), self.name)
                yield from utf8_chunks(file, self._encoding, self.name)
        except OSError as error:
            raise unreadable(self.name, error) from error


def _refuse_if_shared(descriptor: int, name: str) -> None:
    """torchrun hands its own standard input to every rank that it starts."""
    if os.environ.get("LOCAL_WORLD_SIZE", "1") != "1" and is_parents_input(descriptor):
        raise ConfigError(
            f"The ranks on this machine share {name}, so each would get scraps of it.\n"
            "Give each rank a pipe of its own, or save the data to a file."
        )
