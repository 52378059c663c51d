"""A config in the making, with its comments."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

LIVE_DOLLAR = "\0"
"""Stands for the `$` of an interpolation. A `$` itself is the user's text, and gets escaped."""

SPLIT = LIVE_DOLLAR + "{split}"


class Comment(NamedTuple):
    option: str
    """Such as `source.types`. It is shown at as much of that as the config has."""
    text: str
    is_unsure: bool


@dataclass
class Draft:
    title: str
    config: dict[str, Any]
    comments: list[Comment] = field(default_factory=list)
    splits: list[str] = field(default_factory=list)
    """The values of `split` for which the data has files of its own."""
    files_read: set[str] = field(default_factory=set)
    """Of those that were looked at. The user is told of all others."""

    @property
    def source(self) -> dict[str, Any]:
        return self.section("source")

    @property
    def doubts(self) -> list[Comment]:
        return [comment for comment in self.comments if comment.is_unsure]

    def section(self, name: str) -> dict[str, Any]:
        section: dict[str, Any] = self.config.setdefault(name, {})
        return section

    def explain(self, option: str, text: str) -> None:
        self._add(Comment(option, text, is_unsure=False))

    def doubt(self, option: str, text: str) -> None:
        """`text` says what was guessed, and what to write if that is wrong."""
        self._add(Comment(option, text, is_unsure=True))

    def reads(self, names: Iterable[str]) -> None:
        self.files_read.update(names)

    def _add(self, comment: Comment) -> None:
        if comment not in self.comments:
            self.comments.append(comment)


def new_draft(title: str, source_type: str) -> Draft:
    loader = {"batch_size": 32, "shuffle": "auto"}
    return Draft(title, {"source": {"type": source_type}, "loader": loader})


def with_each_text(value: Any, change: Callable[[str], str]) -> Any:
    """A copy of a part of a config. Its keys stay."""
    if isinstance(value, dict):
        return {key: with_each_text(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [with_each_text(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
