"""Ranges such as `{00..99}` and lists such as `{a,b}` in a path, as a shell reads them."""

import math
import re
from collections.abc import Iterator
from itertools import product
from typing import NamedTuple

from pipelines.core.errors import ConfigError
from pipelines.storage.globs import has_wildcard

MOST_MEMBERS = 1_000_000

_BRACES = re.compile(r"\{([0-9]{1,99}\.\.[0-9]{1,99}|[^{},]*,[^{}]*)\}")


class Member(NamedTuple):
    """One of the paths that a pattern stands for, all of which must exist."""

    spellings: list[str]
    """Several if a list follows a wildcard, as in `*.{jpg,png}`. Any of them may match."""
    name: str
    """What its braces stand for."""


def has_braces(pattern: str) -> bool:
    return bool(_BRACES.search(pattern))


def members_of(pattern: str, option: str) -> Iterator[Member]:
    pieces = _BRACES.split(pattern)
    braces = range(1, len(pieces), 2)
    if (count := math.prod(_count(pieces[at]) for at in braces)) > MOST_MEMBERS:
        raise ConfigError(
            f"{option}: {pattern} stands for {count:,} paths, more than {MOST_MEMBERS:,}.\n"
            "Narrow the range, or use a glob."
        )
    in_glob = [at for at in braces if "," in pieces[at] and has_wildcard("".join(pieces[:at:2]))]
    required = [at for at in braces if at not in in_glob]
    endings = list(product(*(_choices(pieces[at]) for at in in_glob)))
    for chosen in product(*(_choices(pieces[at]) for at in required)):
        spellings = []
        for ending in endings:
            filled = dict(zip(required + in_glob, chosen + ending, strict=True))
            spellings.append("".join(filled.get(at, piece) for at, piece in enumerate(pieces)))
        yield Member(spellings, " ".join(filter(None, chosen)))


def _count(inside: str) -> int:
    if "," in inside:
        return inside.count(",") + 1
    first, last = map(int, inside.split(".."))
    return abs(last - first) + 1


def _choices(inside: str) -> list[str]:
    if "," in inside:
        return inside.split(",")
    ends = inside.split("..")
    is_padded = any(len(end) > 1 and end[0] == "0" for end in ends)
    width, (first, last) = max(map(len, ends)) if is_padded else 1, map(int, ends)
    step = 1 if first <= last else -1
    return [f"{number:0{width}}" for number in range(first, last + step, step)]
