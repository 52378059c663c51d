"""The store of a run, which hands each path to the local or the remote one."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import IO
from urllib.parse import unquote

from pipelines.core.urls import is_url
from pipelines.storage.index_sharing import IndexSharing
from pipelines.storage.local.local_store import LocalStore
from pipelines.storage.remote.links import Links
from pipelines.storage.remote.remote_reader import RemoteReader
from pipelines.storage.remote.remote_store import RemoteStore
from pipelines.storage.remote.shared_indexes import SharedIndexes
from pipelines.storage.remote.wanted import listener
from pipelines.storage.settings import StorageSettings
from pipelines.storage.store import Entry, Kind, RangeReader
from pipelines.storage.versions import FileVersions, Stat


class RoutingStore:
    def __init__(
        self, settings: StorageSettings, cache_dir: Path, data_name: str, progress: bool
    ) -> None:
        self.cache_dir, self.links = cache_dir, Links(settings.for_fetcher(cache_dir, data_name))
        self._local, self.remote = LocalStore(), RemoteStore(self.links, progress)
        place = settings.index_dir and self.absolute(settings.index_dir)
        self.shared = SharedIndexes(place, self.links) if place else IndexSharing()

    @property
    def cache_bytes(self) -> int:
        return self.links.cache_limit

    def _of(self, path: str) -> LocalStore | RemoteStore:
        return self.remote if "://" in path and is_url(path) else self._local

    def absolute(self, path: str) -> str:
        path = _without_file_scheme(path)
        return self._of(path).absolute(path)

    def real_path(self, path: str) -> str:
        return self._of(path).real_path(path)

    def folder_id(self, folder: str) -> Hashable:
        return self._of(folder).folder_id(folder)

    def kind(self, path: str) -> Kind | None:
        path = _without_file_scheme(path)
        return self._of(path).kind(path)

    def has_met(self, path: str) -> bool:
        return not is_url(path) or self.remote.listings.has_met(path)

    def list(self, folder: str, starting: str = "") -> Iterator[Entry]:
        return self.remote.list(folder, starting) if is_url(folder) else self._local.list(folder)

    def list_below(self, top: str, levels: Sequence[re.Pattern[str]], deep: bool) -> None:
        if is_url(top):
            self.remote.listings.list_below(top, levels, deep)

    def look_up(self, paths: Iterable[str]) -> None:
        if urls := _urls_among(paths):
            self.remote.listings.look_up(urls)

    def stat(self, path: str) -> Stat:
        return self._of(path).stat(path)

    def open(self, path: str) -> IO[bytes]:
        return self._of(path).open(path)

    def read_files(self, paths: Iterable[str], max_bytes: int) -> Iterator[bytes]:
        paths = [*paths]
        local = self._local.read_files((path for path in paths if not is_url(path)), max_bytes)
        if not (urls := _urls_among(paths)):
            return local
        if len(urls) > 1:
            self.remote.listings.look_up(urls)
        remote = self.remote.read_files(urls, max_bytes)
        return (next(remote if is_url(path) else local) for path in paths)

    def prefetch_files(self, paths: Iterable[str]) -> None:
        if wanted := listener():
            wanted.urls += _urls_among(paths)

    def fetch_files_soon(self, paths: Iterable[str]) -> None:
        if urls := _urls_among(paths):
            self.remote.fetch_files_soon(urls)

    def read_range(self, path: str, start: int, length: int) -> bytes:
        return self._of(path).read_range(path, start, length)

    def reader(self, files: FileVersions, scattered: bool) -> RangeReader:
        if files.paths.has_urls:
            self.remote.note_in_use(files)
            return RemoteReader(self.remote.source, files, scattered)
        return self._local.reader(files, scattered)

    def local_path(self, path: str) -> str:
        return self.remote.local_paths([path], for_good=False)[0] if is_url(path) else path

    def lasting_paths(self, paths: Sequence[str]) -> Sequence[str]:
        urls = _urls_among(paths)
        copies = iter(self.remote.local_paths(urls, for_good=True) if urls else ())
        return [next(copies) if is_url(path) else path for path in paths]


def _urls_among(paths: Iterable[str]) -> list[str]:
    return [path for path in paths if "://" in path and is_url(path)]


def _without_file_scheme(path: str) -> str:
    return unquote(path[7:]) if path.startswith("file://") else path
