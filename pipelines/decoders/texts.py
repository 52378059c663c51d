"""The `text`, `json` and `value` decoders."""

import json
from typing import Any

from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core.byte_order_marks import marked_encoding
from pipelines.core.columns import owned
from pipelines.core.content import Content
from pipelines.core.errors import DataError
from pipelines.core.protocols import BuiltIn, Column
from pipelines.core.work import Work


@register.decoder("text")
class TextDecoder(BuiltIn):
    """The text of a file.

    Args:
        encoding: By default UTF-8, or what a byte order mark says.
        strip: Removes white space from both ends.
    """

    work = Work.LIGHT

    def __init__(self, encoding: str | None = None, strip: bool = False) -> None:
        self._encoding, self._strip = _known(encoding), strip

    def __call__(self, content: Content) -> str:
        text = _text_of(content, self._encoding)
        return text.strip() if self._strip else text


@register.decoder("json")
class JsonDecoder(BuiltIn):
    """The value of a JSON file.

    Args:
        inline: The field holds the JSON text itself, as a CSV cell may, and not a path.
        encoding: By default UTF-8, or what a byte order mark says.
    """

    work = Work.LIGHT

    def __init__(self, encoding: str | None = None, inline: bool = False) -> None:
        self._encoding, self.takes_values = _known(encoding), inline

    def __call__(self, content: Any) -> Any:
        if isinstance(content, Content):
            name, text = content.name, _text_of(content, self._encoding)
        elif isinstance(content, str | bytes):
            name, text = "The value", content  # type: ignore[assignment]
        else:
            raise DataError(f"a {type(content).__name__} is no JSON text.\nRemove the decoder.")
        try:
            return json.loads(text)
        except ValueError as error:
            raise DataError(
                f"{name} is no JSON: {error}.\nMend it, or pass loader.on_error=skip."
            ) from None


@register.decoder("value")
class ValueDecoder(BuiltIn):
    """The value as it is. With `from: meta.lang`, it makes a field from a part of another."""

    work = Work.LIGHT
    takes_values = True

    def decode_batch(self, values: Column) -> Column:
        return owned(values)


def _known(encoding: str | None) -> str | None:
    try:
        b"\0\0\0\0".decode(encoding or "utf-8", "ignore")
    except LookupError:
        raise OptionError(
            f'encoding is "{encoding}", which is unknown.\nUse a name such as utf-8 or cp1252.'
        ) from None
    return encoding


def _text_of(content: Content, given: str | None) -> str:
    """A byte-order mark decides the encoding, as in tables."""
    data = content.read()
    marked = marked_encoding(data)
    encoding = "utf-8-sig" if marked == "utf-8" else marked or given or "utf-8"
    try:
        text = data.decode(encoding)
    except UnicodeError:
        text = None
    # UTF-16 without a mark would pass for UTF-8 with a zero in every other place.
    if text is None or (not (marked or given) and "\0" in text[:4]):
        raise DataError(
            f"{content.name} is not {encoding} text.\n"
            "Set the decoder's option `encoding`, such as cp1252 or utf-16-le."
        )
    return text
