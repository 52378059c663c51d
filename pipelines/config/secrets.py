"""Hides the secrets of a config that is printed."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout

from pipelines.core.urls import HIDDEN, PUBLIC_OPTIONS, without_secrets

_KEY = re.compile(r"( *)([\w.-]+|[\w+.-]+://\S+):(?: (.*))?")


@contextmanager
def printing_without_secrets() -> Iterator[None]:
    """Hydra does the printing, so its text is caught."""
    printed = io.StringIO()
    try:
        with redirect_stdout(printed):
            yield
    finally:
        print(without_secrets("\n".join(_hidden(printed.getvalue().split("\n")))), end="")


def _hidden(lines: list[str]) -> Iterator[str]:
    """YAML without the values of `storage.options` and of actors' variables, however long."""
    above: list[tuple[int, str]] = []
    hidden_depth = None
    for line in lines:
        depth = len(line) - len(line.lstrip(" "))
        if hidden_depth is not None and line and depth > hidden_depth:
            continue
        hidden_depth = None
        if key := _KEY.fullmatch(line):
            above = [each for each in above if each[0] < depth]
            path = ".".join(name for _, name in above)
            above.append((depth, key[2]))
            is_option = re.search(r"(^|\.)storage\.options($|\.)", path) or path == "options"
            is_secret = (is_option and key[2] not in PUBLIC_OPTIONS) or path.endswith(".env_vars")
            if is_secret and key[3] and key[3][:2] != "${":
                line, hidden_depth = f"{key[1]}{key[2]}: '{HIDDEN}'", depth
        yield line
