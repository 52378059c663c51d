"""S3, Google Cloud Storage and Azure Blob Storage, through obstore."""

import os
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from pipelines.core.errors import ConfigError, DataError, first_line
from pipelines.core.urls import HIDDEN, PUBLIC_OPTIONS, is_web, split_origin
from pipelines.fetcher.clients.aws import s3_arguments
from pipelines.fetcher.clients.client import CONNECT_SECONDS, PAGE, SILENT_SECONDS, Client, require
from pipelines.fetcher.failures import Failed
from pipelines.fetcher.objects import FolderContents, ObjectHead

_PLACES = {"s3": "S3", "gs": "Google Cloud Storage", "az": "Azure"}
_SECONDS_BETWEEN_RENEWALS = 1.0
# Those of boto3 and s3fs.
_SPELLINGS = {
    "endpoint_url": "endpoint", "region_name": "region", "profile_name": "profile",
    "anon": "anonymous", "key": "access_key_id", "secret": "secret_access_key",
}  # fmt: skip
# obstore tells these only in the text of its errors.
_STATUS, _CODE = re.compile(r"status code: (\d{3})"), re.compile(r"<Code>(\w+)</Code>")
_WITHOUT_STATUS = {
    "NoCredentials|token request|TokenRequest": (401, "NoCredentials"),
    "incorrectly configured region": (301, "PermanentRedirect"),
    "non-partial response": (200, "with no range"),
    "empty path segment|illegal character": (400, "with a key that is no valid path"),
    "ConnectionRefused": (None, "connection refused"),
    "dns error": (None, "unknown host"),
    "[Cc]ertificate": (None, "untrusted certificate"),
    "Timeout|TimedOut": (None, "timed out"),
}


class CloudClient(Client):
    def __init__(self, origin: str, provider: str, options: dict[str, Any]) -> None:
        require("obstore", origin, provider)
        if "@" in origin and provider != "az":
            raise ConfigError(
                f"{origin} has credentials in it, which only a web address may.\n"
                "Put them in the provider's variables, or in storage.options."
            )
        self._origin, self._provider, self._options = origin, provider, options
        # Azure cannot begin at a key, and S3's directory buckets list in no order.
        self.has_pages = provider != "az" and not origin.endswith("--x-s3")
        self._lock, self._renewed = threading.Lock(), time.monotonic()
        self._store = self._connected()

    def _connected(self) -> Any:
        from obstore.store import from_url

        given = {name: value for name, value in self._options.items() if value is not None}
        config = {_SPELLINGS.get(name, name): value for name, value in given.items()}
        config.pop("headers", None)
        client = {
            "allow_http": True,
            "connect_timeout": f"{CONNECT_SECONDS}s",
            "read_timeout": f"{SILENT_SECONDS}s",
            "timeout": "1h",
            **config.pop("client_options", {}),
        }
        if config.pop("anonymous", False):
            config["skip_signature"] = True
        if self._provider == "s3":
            config = s3_arguments(self._origin, config)
        else:
            config.pop("region", None)
        self.place = config.get("endpoint") or _PLACES[self._provider]
        if "endpoint" in config and not is_web(self.place):
            raise ConfigError(
                f"The endpoint {self.place} has no scheme.\nWrite https:// or http:// before it."
            )
        if self._provider == "gs" and "endpoint" in config:
            config["base_url"] = config.pop("endpoint")
        if provider := config.get("credential_provider"):
            provider()  # so that none being found is told at once
        if self._provider == "s3" and (provider or config.get("skip_signature")):
            for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
                os.environ.pop(name, None)  # the options win over them
        origin = self._origin.replace("gcs://", "gs://", 1)
        try:
            return from_url(
                origin, client_options=client, retry_config={"max_retries": 0}, **config
            )
        except Exception as error:
            unknown = re.search(r"key: '(?:aws_|azure_|google_)?(\w+)'", str(error))
            near = get_close_matches(unknown[1], PUBLIC_OPTIONS, n=1) if unknown else []
            cause = re.sub(r'"[^"]*"', HIDDEN, first_line(str(error)))  # it may quote a value
            cause += f' Did you mean "{near[0]}"?' if near else ""
            raise ConfigError(
                f"{self._origin} cannot be opened: {cause}\n"
                "Check the URL, storage.options and the provider's variables."
            ) from None

    def renew(self) -> None:
        with self._lock:
            if time.monotonic() - self._renewed > _SECONDS_BETWEEN_RENEWALS:
                self._renewed = time.monotonic()
                self._store = self._connected()

    def head(self, url: str) -> ObjectHead:
        try:
            with _failing():
                return _head_of(self._store.head(_key(url)))
        except Failed as failed:
            if failed.status not in (400, 403):
                raise
        return self.get(url, 0, 1)[0]  # only an answer with a body says what is wrong

    def get(self, url: str, start: int, stop: int) -> tuple[ObjectHead, bytes]:
        with _failing():
            answer = self._store.get(_key(url), options={"range": (start, stop)})
            return _head_of(answer.meta), answer.bytes()

    def children(self, folder: str) -> FolderContents | None:
        with _failing(listing=folder):
            found = self._store.list_with_delimiter(_key(folder) or None)
        files = dict(_relative(found["objects"], folder))
        folders = [prefix.rpartition("/")[2] for prefix in found["common_prefixes"]]
        is_there = files or folders or not _key(folder)
        files.pop("", None)  # the object that stands for the folder itself
        return FolderContents(files, folders) if is_there else None

    def page(self, folder: str, after: str) -> list[tuple[str, ObjectHead | None]]:
        prefix = _key(folder)
        offset = f"{prefix}/{after}".lstrip("/") if after else None
        with _failing(listing=folder):
            pages = self._store.list(prefix or None, offset=offset, chunk_size=PAGE)
            return _relative(next(pages, []), folder)

    def put(self, url: str, source: str | bytes) -> None:
        with _failing():
            self._store.put(_key(url), source if isinstance(source, bytes) else Path(source))

    def delete(self, url: str) -> None:
        with _failing():
            self._store.delete(_key(url))


def _key(url: str) -> str:
    return split_origin(url)[1]


def _head_of(meta: Mapping[str, Any]) -> ObjectHead:
    return ObjectHead.of(meta["size"], meta["e_tag"] or meta["last_modified"])


def _relative(metas: list[dict[str, Any]], folder: str) -> list[tuple[str, ObjectHead | None]]:
    start = len(_key(folder)) + bool(_key(folder))
    return [(meta["path"][start:], _head_of(meta) if meta["e_tag"] else None) for meta in metas]


@contextmanager
def _failing(listing: str = "") -> Iterator[None]:
    try:
        yield
    except Exception as error:
        text = str(error)
        if status := _STATUS.search(text):
            code = _CODE.search(text)
            raise Failed(int(status[1]), code[1] if code else "") from None
        known = (each for words, each in _WITHOUT_STATUS.items() if re.search(words, text))
        failed = Failed(*next(known, (None, "the connection broke")))
        if listing and failed.status == 400:
            key = re.search(r'(?:Path|segment) (".*?")', text)
            raise DataError(
                f"{listing} cannot be listed: the key {key[1] if key else 'of an object'} has "
                '"//", ".." or a control code.\n'
                "Rename that object, or name the files in the config."
            ) from None
        raise failed from None
