"""A client for each kind of store. All else is written against `Client`."""

from typing import Any

from pipelines.core.urls import is_web, scheme_of
from pipelines.fetcher.clients.client import Client

# The extra that each scheme needs.
OF_OBSTORE = {
    "s3": "s3", "s3a": "s3", "gs": "gs", "gcs": "gs", "az": "az", "abfs": "az", "abfss": "az",
}  # fmt: skip


def is_of_fsspec(url: str) -> bool:
    return not is_web(url) and scheme_of(url) not in OF_OBSTORE


def client_for(origin: str, options: dict[str, Any]) -> Client:
    scheme = scheme_of(origin)
    if is_web(origin):
        from pipelines.fetcher.clients.web import WebClient

        return WebClient(origin, options)
    if scheme in OF_OBSTORE:
        from pipelines.fetcher.clients.cloud import CloudClient

        return CloudClient(origin, OF_OBSTORE[scheme], options)
    from pipelines.fetcher.clients.file_systems import FileSystemClient

    return FileSystemClient(origin, options)
