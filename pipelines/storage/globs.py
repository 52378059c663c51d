"""Globs as regular expressions with a group for each wildcard. Folders are joined by "/"."""

import fnmatch
import re

_WILDCARD = re.compile(r"(\*+|\?|\[!?+.[^\]]*\])")


def has_wildcard(part: str) -> bool:
    return bool(_WILDCARD.search(part))


def name_pattern(part: str) -> re.Pattern[str]:
    return re.compile(_translate(part), re.DOTALL)


def path_pattern(parts: list[str]) -> re.Pattern[str]:
    *folders, name = parts
    pieces = ["((?:[^/]+/)*)" if part == "**" else _translate(part) + "/" for part in folders]
    pieces.append("(.+)" if name == "**" else _translate(name))
    return re.compile("".join(pieces), re.DOTALL)


def _translate(part: str) -> str:
    pieces = _WILDCARD.split(part)
    pieces[::2] = map(re.escape, pieces[::2])
    pieces[1::2] = map(_translate_wildcard, pieces[1::2])
    return "".join(pieces)


def _translate_wildcard(wildcard: str) -> str:
    if wildcard.startswith("*"):
        return "([^/]*)"
    return f"((?!/){fnmatch.translate(wildcard)[:-2]})"  # without its end-of-text anchor
