"""The parts of a docstring. Ours are in Google's style, and a plugin's may be NumPy's or reST."""

import inspect
from typing import Any, NamedTuple

import docstring_parser


class Description(NamedTuple):
    summary: str
    details: str
    """Markdown: paragraphs, lists and fenced examples."""
    arguments: dict[str, str]


def described(thing: Any) -> Description:
    """A class also has the arguments that its `__init__` and its bases describe."""
    own = _parsed(thing)
    summary, _, details = (own.description or "").strip().partition("\n\n")
    others = [*reversed(thing.__mro__[:-1]), thing.__init__] if inspect.isclass(thing) else []
    arguments = {
        each.arg_name.lstrip("*"): _on_one_line(each.description or "")
        for docstring in [*map(_parsed, others), own]
        for each in docstring.params
    }
    return Description(_on_one_line(summary), details.strip(), arguments)


def _parsed(thing: Any) -> docstring_parser.Docstring:
    text = thing.__doc__ or ""
    # A dataclass without a docstring is given its signature for one.
    is_signature = text.startswith(f"{getattr(thing, '__name__', '')}(")
    return docstring_parser.parse("" if is_signature else text)


def _on_one_line(text: str) -> str:
    return " ".join(text.split())
