"""The frame and the style that all pages share."""

import html
from importlib.resources import files

from pipelines.core.errors import printable

# Whatever the data holds, no script runs and nothing is fetched.
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"


def text(value: object) -> str:
    """Anything from data or a config goes through here."""
    return html.escape(printable(str(value).replace("\t", "\N{RIGHTWARDS ARROW TO BAR}")))


def page(title: str, *parts: str) -> bytes:
    style = files(__package__).joinpath("style.css").read_text(encoding="utf-8")
    head = [
        "<!doctype html>",
        '<html><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{text(title)}</title><style>{style}</style>",
    ]
    return "\n".join([*head, f"<main><h1>{text(title)}</h1>", *parts, "</main></html>\n"]).encode()
