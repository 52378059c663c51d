"""The two errors that users catch. A message names the place, the cause and the fix."""

import difflib
import re
import traceback
from collections.abc import Iterable

from pipelines.core.urls import without_secrets

_CONTROL_CODES = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


class _Printable(Exception):
    """Messages quote data, and end up on a terminal."""

    def __str__(self) -> str:
        return printable(super().__str__())


class ConfigError(_Printable, ValueError):
    """The config, an argument or a saved state does not describe a loader."""


class DataError(_Printable, RuntimeError):
    """A file or a sample cannot be read as described."""


class Outage(Exception):
    """The cause of a `DataError` for which a store is to blame, and no sample or file."""


class SampleError(Exception):
    """From a stage that knows only a sample's position in its batch. The job adds the place."""

    def __init__(self, position: int, message: str) -> None:
        super().__init__(position, message)
        self.position, self.message = position, message


def is_outage(error: BaseException | None) -> bool:
    """Whether a store has stopped answering. No file and no sample is to blame for that."""
    while error is not None and not isinstance(error, Outage):
        error = error.__cause__
    return error is not None


def describe(error: BaseException) -> str:
    """An error from other people's code, in a line that says where it arose."""
    frames = traceback.extract_tb(error.__traceback__)
    where = f" ({frames[-1].filename}, line {frames[-1].lineno})" if frames else ""
    return f"{type(error).__name__}: {error}{where}"


def suggest(word: object, known: Iterable[str], most: int = 20) -> str:
    """A sentence that offers the nearest known word, or else all of them."""
    words = list(known)
    if nearest := difflib.get_close_matches(str(word), words, n=1):
        return f'Did you mean "{nearest[0]}"?'
    return f"Choose from: {listed(words, most)}." if words else "There are none."


def listed(words: Iterable[object], most: int = 8) -> str:
    shown = [str(word) for word in words]
    rest = f" and {len(shown) - most:,} more" if len(shown) > most else ""
    return ", ".join(shown[:most]) + rest


def quoted(text: str, most: int = 60) -> str:
    shown = text[:most].replace("\n", "\\n")
    return f'"{shown}..."' if len(text) > most else f'"{shown}"'


def first_line(text: str) -> str:
    return text.partition("\n")[0]


def printable(text: str) -> str:
    """Text from data, without secrets, and with the codes that a terminal obeys spelled out."""
    return _CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], without_secrets(text))


def counted(number: int, noun: str, plural: str = "") -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def spelled_size(count: int) -> str:
    power = min(5, (len(str(count)) - 1) // 3)
    return f"{count / 1000**power:.1f} {' kMGTP'[power]}B" if power else counted(count, "byte")


def about_source_at(key: str, message: str) -> str:
    """For a source that lies further down in the config, whose messages call it `source`."""
    return re.sub(r"(?<![\w./])source(?=\.\w| has no type)", lambda _: key, message)
