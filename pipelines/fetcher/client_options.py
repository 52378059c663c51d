"""`storage.options`: which of them are for which store. No message shows a value."""

import re
from typing import Any

from pipelines.core.errors import ConfigError, listed, suggest
from pipelines.core.urls import is_url, is_web, scheme_of, split_origin, unsigned
from pipelines.fetcher.clients import OF_OBSTORE, is_of_fsspec

_WEB_SCHEMES = ("http", "https")
_SCHEMES = (*_WEB_SCHEMES, *OF_OBSTORE, "hf")
_NESTED_OPTIONS = ("headers", "client_options")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")


class ClientOptions:
    """General options, beside sections under a scheme and under a server or bucket."""

    def __init__(self, given: dict[str, Any]) -> None:
        self._options = _with_checked_headers(given, "storage.options")
        for key, section in given.items():
            if key in _SCHEMES or is_url(key):
                del self._options[key]
                name = _origin_of(key) if is_url(key) else key
                self._options[name] = _checked_section(name, section or {})

    def of(self, origin: str) -> dict[str, Any]:
        """The narrowest value of each."""
        scheme = scheme_of(origin)
        general = {key: value for key, value in self._options.items() if not is_url(key)}
        # Without such a section, a mapping is an option of one of fsspec's file systems.
        if any(isinstance(general.get(each), dict) for each in (scheme, *_SCHEMES)):
            general = {key: value for key, value in general.items() if not _is_section(key, value)}
        of_scheme, of_origin = self._options.get(scheme), self._options.get(_origin_of(origin))
        return {**general, **(of_scheme or {}), **(of_origin or {})}

    def remark(self, origin: str) -> str:
        """For a request that was refused, perhaps because a section's name is misspelt."""
        if _origin_of(origin) in self._options:
            return f" It was asked with what storage.options has under {origin}."
        used = [scheme_of(origin), *(self.of(origin) if is_of_fsspec(origin) else ())]
        sections = [key for key, value in self._options.items() if _is_section(key, value)]
        if others := [key for key in sections if key not in (*used, *_SCHEMES)]:
            return f" storage.options has nothing under {origin}, only under {listed(others)}."
        return ""


def _is_section(key: str, value: Any) -> bool:
    return isinstance(value, dict) and key not in _NESTED_OPTIONS


def _origin_of(url: str) -> str:
    origin, path = split_origin(unsigned(url))
    if path:
        raise ConfigError(
            f"storage.options has the key {unsigned(url)}, but options are for a whole server or "
            f"bucket.\nWrite {origin}."
        )
    return origin.lower()


def _checked_section(name: str, section: Any) -> dict[str, Any]:
    where = f"{name} in storage.options"
    if not isinstance(section, dict):
        raise ConfigError(
            f"{where} should hold options.\nOn the command line, put a URL that is a key in "
            'quotes, as in {"https://host": {headers: ...}}.'
        )
    unknown = [key for key in section if key != "headers"]
    if unknown and (name in _WEB_SCHEMES or is_web(name)):
        raise ConfigError(
            f'{where} has "{unknown[0]}", which is no option of a web server. '
            f"{suggest(unknown[0], ['headers'])}"
        )
    return _with_checked_headers(section, where)


def _with_checked_headers(options: dict[str, Any], where: str) -> dict[str, Any]:
    """Python's client would quote a header that it cannot send."""
    if (given := options.get("headers")) is None:
        return dict(options)
    if not (isinstance(given, dict) and all(_HEADER_NAME.fullmatch(str(name)) for name in given)):
        raise ConfigError(
            f"The headers of {where} should map names to values.\n"
            'Write headers: {Authorization: "Bearer ..."}.'
        )
    # A token that was read from a file ends in a line break.
    headers = {str(name): str(value).strip() for name, value in given.items() if value is not None}
    for name, value in headers.items():
        if not _HEADER_VALUE.fullmatch(value):
            raise ConfigError(
                f"The header {name} of {where} has a line break or a character that is not "
                "ASCII.\nCheck where its value comes from."
            )
    return options | {"headers": headers}
