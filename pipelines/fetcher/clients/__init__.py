"""A client for each kind of store. All else is written against `Client`."""

from typing import Any

from pipelines.core.errors import ConfigError
from pipelines.core.urls import is_url, is_web, scheme_of, split_origin, unsigned
from pipelines.fetcher.clients.client import Client

# The extra that each scheme needs.
OF_OBSTORE = {
    "s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "abfs": "az", "abfss": "az",
}  # fmt: skip
_NESTED_OPTIONS = ("headers", "client_options")


def is_of_fsspec(url: str) -> bool:
    return not is_web(url) and scheme_of(url) not in OF_OBSTORE


def client_for(origin: str, options: dict[str, Any]) -> Client:
    scheme, options = scheme_of(origin), options_for(origin, options)
    if is_web(origin):
        from pipelines.fetcher.clients.web import WebClient

        return WebClient(origin, options)
    if scheme in OF_OBSTORE:
        from pipelines.fetcher.clients.cloud import CloudClient

        return CloudClient(origin, OF_OBSTORE[scheme], options)
    from pipelines.fetcher.clients.file_systems import FileSystemClient

    return FileSystemClient(origin, options)


def options_for(origin: str, options: dict[str, Any]) -> dict[str, Any]:
    """The general ones, then those under the scheme, then those under the server or bucket."""
    scheme = scheme_of(origin)
    by_origin = {_origin_of(key, own): own for key, own in options.items() if is_url(str(key))}
    general = {key: value for key, value in options.items() if not is_url(str(key))}
    if any(isinstance(general.get(each), dict) for each in (scheme, "http", "https", *OF_OBSTORE)):
        general = {
            key: value
            for key, value in general.items()
            if key in _NESTED_OPTIONS or not isinstance(value, dict | None)
        } | (general.get(scheme) or {})
    return {**general, **by_origin.get(unsigned(origin).lower(), {})}


def _origin_of(key: str, own: Any) -> str:
    origin, path = split_origin(unsigned(key))
    if path or not isinstance(own, dict):
        raise ConfigError(
            f"storage.options has the key {unsigned(key)}, but a URL there has to name a whole "
            f'server or bucket and hold its options.\nWrite options: {{"{origin}": {{...}}}}.'
        )
    return origin.lower()
