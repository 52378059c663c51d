"""Web servers, with or without ranges."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from html.parser import HTMLParser
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit
from urllib.request import getproxies, proxy_bypass

import urllib3

from pipelines.core.urls import escaped, unsigned
from pipelines.fetcher.clients.client import CONNECT_SECONDS, SILENT_SECONDS, Client
from pipelines.fetcher.failures import Failed, NoRanges
from pipelines.fetcher.objects import FolderContents, ObjectHead

_CHUNK_BYTES = 1 << 20
_MOST_CONNECTIONS = 1024
# Any other page may link to only some of the files.
_INDEX_TITLE = re.compile(r"<title>\s*(Index of|Directory listing for) ", re.IGNORECASE)
_PUBLIC_HEADERS = {"accept", "accept-encoding", "user-agent"}
_ONLY_REDIRECTS = urllib3.Retry(total=None, connect=0, read=0, other=0, status=0, redirect=10)


class WebClient(Client):
    def __init__(self, origin: str, options: dict[str, Any]) -> None:
        self.place, parts = unsigned(origin), urlsplit(origin)
        self._headers = {"Accept-Encoding": "identity", **(options.get("headers") or {})}
        if parts.username:
            login = f"{unquote(parts.username)}:{unquote(parts.password or '')}"
            self._headers |= urllib3.make_headers(basic_auth=login)
        # Any header may be a token, which a redirect must not take to another server.
        private = {name.lower() for name in self._headers} - _PUBLIC_HEADERS
        settings: dict[str, Any] = {
            "maxsize": _MOST_CONNECTIONS,
            "timeout": urllib3.Timeout(connect=CONNECT_SECONDS, read=SILENT_SECONDS),
            "retries": _ONLY_REDIRECTS.new(
                respect_retry_after_header=False, remove_headers_on_redirect=private
            ),
        }
        proxy = None if proxy_bypass(parts.hostname or "") else getproxies().get(parts.scheme)
        self._pool = (
            urllib3.ProxyManager(proxy, **settings) if proxy else urllib3.PoolManager(**settings)
        )

    def head(self, url: str) -> ObjectHead:
        """By a GET, which is all that a signed URL allows."""
        with self._answer(url, "0-0") as answer:
            if urlsplit(answer.url or "").path.endswith("/"):  # it was led on to a folder
                raise Failed(404)
            if answer.status == 200 and answer.headers.get("Content-Length") not in ("0", "1"):
                self.has_ranges = False
            if answer.status == 200 and "Content-Length" not in answer.headers:
                return self._head_of(answer, sum(map(len, _chunks(answer))))
            if answer.status == 206:
                answer.drain_conn()
            return self._head_of(answer)

    def get(self, url: str, start: int, stop: int) -> tuple[ObjectHead, bytes]:
        with self._answer(url, f"{start}-{stop - 1}") as answer:
            if answer.status == 416:
                raise Failed(416)
            if answer.status == 206:
                if not answer.headers.get("Content-Range", "").startswith(f"bytes {start}-"):
                    raise Failed(206, "with another range than was asked for")
                return self._head_of(answer), answer.read(decode_content=False)
            if start or "Content-Length" not in answer.headers:
                raise NoRanges
            return self._head_of(answer), answer.read(stop, decode_content=False)

    def stream(self, url: str) -> tuple[ObjectHead, Iterator[bytes]]:
        def head_and_chunks() -> Iterator[Any]:
            with self._answer(url) as answer:
                yield self._head_of(answer)
                yield from _chunks(answer)

        chunks = head_and_chunks()
        return next(chunks), chunks

    def children(self, folder: str) -> FolderContents | None:
        if "?" in folder:  # the server would take the rest for a query
            return None
        try:
            with self._answer(f"{folder}/") as answer:
                top = answer.read(_CHUNK_BYTES)
                if not _INDEX_TITLE.search(top.decode(errors="replace")):
                    return None
                page = (top + answer.read()).decode(errors="replace")
        except Failed as failed:
            if failed.status in (400, 403, 404):
                return None
            raise
        names = _IndexPage(page).names_below(unquote(urlsplit(f"{folder}/").path))
        files: dict[str, ObjectHead | None] = {name: None for name in names if name[-1] != "/"}
        return FolderContents(files, [name[:-1] for name in names if name[-1] == "/"])

    def _head_of(self, answer: Any, size: int = -1) -> ObjectHead:
        """The size is -1 if the server does not tell it."""
        headers = answer.headers
        stated = headers.get("Content-Range", "").rpartition("/")[2]
        stated = {200: headers.get("Content-Length", ""), 416: stated or "0"}.get(
            answer.status, stated
        )
        tag = headers.get("ETag") or headers.get("Last-Modified") or self.nonce
        return ObjectHead.of(int(stated) if stated.isdecimal() else size, tag)

    @contextmanager
    def _answer(self, url: str, span: str = "") -> Iterator[Any]:
        headers = self._headers | ({"Range": f"bytes={span}"} if span else {})
        try:
            answer = self._pool.request("GET", url, headers=headers, preload_content=False)
            try:
                if answer.status >= 300 and answer.status != 416:
                    pause = answer.headers.get("Retry-After", "")
                    raise Failed(answer.status, "", int(pause) if pause.isdecimal() else 0)
                yield answer
            finally:
                answer.close()  # a connection that was read to its end is back in the pool by now
                answer.release_conn()
        except (urllib3.exceptions.HTTPError, OSError) as error:
            raise Failed(None, type(getattr(error, "reason", None) or error).__name__) from None


def _chunks(answer: Any) -> Iterator[bytes]:
    chunks: Iterator[bytes] = answer.stream(_CHUNK_BYTES, decode_content=False)
    return chunks


class _IndexPage(HTMLParser):
    def __init__(self, page: str) -> None:
        super().__init__()
        self._targets: list[str] = []
        self.feed(page)

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "a" and (target := dict(attrs).get("href")):
            self._targets.append(target)

    def names_below(self, folder: str) -> list[str]:
        """Those of folders end in "/". What has a meaning in a URL stays quoted."""
        links = (urlsplit(target) for target in self._targets)
        paths = (link.path for link in links if link.path and not (link.netloc or link.query))
        found = (unquote(urljoin(folder.replace("%", "%25"), path)) for path in paths)
        names = {path.removeprefix(folder): None for path in found if path.startswith(folder)}
        return [escaped(name) for name in names if name and "/" not in name[:-1]]
