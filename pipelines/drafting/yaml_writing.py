"""Writes a draft as YAML. Whatever a name holds, it stays within its value or its comment."""

import math
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterator, Mapping
from typing import Any, TypeAlias

from pipelines.core.errors import printable
from pipelines.drafting.draft import LIVE_DOLLAR, Comment, Draft

_WIDTH = 100
_SECTIONS = (
    "split", "cache_dir", "storage", "source", "subset", "decode", "transforms", "collate",
    "loader", "eval",
)  # fmt: skip
_PLAIN = re.compile(r"[A-Za-z_/][A-Za-z0-9_./-]*")
_KEYWORDS = {"null", "true", "false", "yes", "no", "on", "off"}
_INTERPOLATION = re.compile(rf"(\\*)([${LIVE_DOLLAR}])\{{")

_Place: TypeAlias = tuple[str, ...]


def as_yaml(draft: Draft) -> str:
    comments = defaultdict[_Place, list[Comment]](list)
    for comment in draft.comments:
        comments[_place_of(comment.option, draft.config)].append(comment)
    blocks = [[*_comment_lines(draft.title, ""), *_commented(comments.pop((), []), "")]]
    for name in sorted(draft.config, key=_SECTIONS.index):
        blocks.append(list(_entry(name, draft.config[name], (name,), comments)))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def inline(value: Any) -> str:
    """On one line, as a comment offers it."""
    if isinstance(value, Mapping):
        pairs = (f"{_key(key)}: {inline(item)}" for key, item in value.items())
        return "{" + ", ".join(pairs) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(inline, value)) + "]"
    if isinstance(value, str):
        return _scalar(_INTERPOLATION.sub(_for_omegaconf, value))
    if isinstance(value, float) and math.isnan(value):
        return ".nan"
    return "null" if value is None else str(value).lower()


def _for_omegaconf(start: re.Match[str]) -> str:
    """It halves the backslashes before `${`, and an odd one makes that plain text."""
    return 2 * start[1] + ("${" if start[2] == LIVE_DOLLAR else "\\${")


def _key(key: Any) -> str:
    return _scalar(key.replace(LIVE_DOLLAR + "{", "${")) if isinstance(key, str) else inline(key)


def _scalar(text: str) -> str:
    if _PLAIN.fullmatch(text) and text.lower() not in _KEYWORDS:
        return text
    return '"' + _spelled_out(text.replace("\\", "\\\\").replace('"', '\\"')) + '"'


def _spelled_out(text: str) -> str:
    """Python's escapes are also YAML's, which has more line breaks than the usual two."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def _place_of(option: str, config: Any) -> _Place:
    place: list[str] = []
    for key in option.split("."):
        if not isinstance(config, Mapping) or key not in config:
            break
        place.append(key)
        config = config[key]
    return tuple(place)


def _entry(
    key: Any, value: Any, place: _Place, comments: Mapping[_Place, list[Comment]]
) -> Iterator[str]:
    indent = "  " * (len(place) - 1)
    yield from _commented(comments.get(place, []), indent)
    start, text = f"{indent}{_key(key)}:", inline(value)
    is_long = len(start) + len(text) >= _WIDTH
    has_comments = any(each[: len(place)] == place != each for each in comments)
    if isinstance(value, Mapping) and value and (is_long or has_comments or len(place) == 1):
        yield start
        for name, item in value.items():
            yield from _entry(name, item, (*place, name), comments)
    elif isinstance(value, list) and is_long:
        yield start
        yield from (f"{indent}  - {inline(item)}" for item in value)
    else:
        yield f"{start} {text}"


def _commented(comments: list[Comment], indent: str) -> Iterator[str]:
    for comment in sorted(comments, key=lambda each: each.is_unsure):
        label = "Unsure: " if comment.is_unsure else ""
        yield from _comment_lines(label + comment.text, indent)


def _comment_lines(text: str, indent: str) -> list[str]:
    text = text.replace(LIVE_DOLLAR + "{", "${").replace("\n", " ")
    return textwrap.wrap(
        _spelled_out(printable(text)),
        _WIDTH,
        initial_indent=f"{indent}# ",
        subsequent_indent=f"{indent}#   ",
        break_long_words=False,
        break_on_hyphens=False,
    )
