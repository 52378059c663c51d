"""Lists and opens remote files."""

import os
import posixpath
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from operator import attrgetter
from typing import IO

from pipelines.core.urls import is_url, is_web, split_origin, unsigned
from pipelines.fetcher.objects import Object, Range, Ranges
from pipelines.storage.remote.links import Links
from pipelines.storage.remote.listings import Listings
from pipelines.storage.remote.remote_bytes import RemoteBytes
from pipelines.storage.remote.remote_file import open_remote
from pipelines.storage.store import Entry, Kind, too_large
from pipelines.storage.versions import FileVersions, Stat
from pipelines.system.descriptors import open_for_reading, read_at

_Ranges = list[Range]


class RemoteStore:
    """A file stays the version that it was when first seen. A request that finds another fails."""

    def __init__(self, links: Links, progress: bool) -> None:
        self.links, self.listings, self.source = (
            links,
            Listings(links, progress),
            RemoteBytes(links),
        )
        self.some_in_use: dict[str, None] = {}
        """A few URLs of each set of files, by which another machine can check what it sees."""

    def note_in_use(self, files: FileVersions) -> None:
        count = len(files.paths)
        paths = (files.paths[number] for number in (0, count // 2, count - 1))
        self.some_in_use |= dict.fromkeys(filter(is_url, paths))

    def absolute(self, url: str) -> str:
        """Without its secrets, which only the fetcher is told."""
        link, bare = self.links.of(url), unsigned(url)
        origin, key = split_origin(bare)
        key, mark, query = key.partition("?") if is_web(url) else (key, "", "")
        if not is_web(url) or re.search(r"(^|/)\.\.?(/|$)", key):
            key = posixpath.normpath(f"/{key.lstrip('/')}")[1:]
        tidy = f"{origin}/{key}" if key.strip("/") or query else origin
        tidy = (tidy if query or not key else tidy.rstrip("/")) + mark + query
        if (given := split_origin(url)[0]) != origin:
            link.sign(origin, given)
        if split_origin(url)[1] != split_origin(bare)[1] and tidy != url:
            link.sign(tidy, url)
        return tidy

    def real_path(self, url: str) -> str:
        return url

    def folder_id(self, folder: str) -> Hashable:
        return folder

    def kind(self, url: str) -> Kind | None:
        return self.listings.kind(self.absolute(url))

    def list(self, folder: str, starting: str = "") -> Iterator[Entry]:
        return self.listings.entries(self.absolute(folder), starting)

    def stat(self, url: str) -> Stat:
        size, version = self.listings.head(url)
        return Stat(size, version, version)

    def object_at(self, url: str) -> Object:
        return Object(url, *self.listings.head(url))

    def open(self, url: str) -> IO[bytes]:
        return open_remote(self.source, self.object_at(url))

    def read_files(self, urls: Iterable[str], max_bytes: int) -> Iterator[bytes]:
        """Those that the cache lacks are fetched side by side."""
        objects = [self.object_at(url) for url in urls]
        if large := [of for of in objects if of.size > max_bytes]:
            raise too_large(large[0].url, large[0].size)
        found = [self._from_whole(of, 0, of.size) for of in objects]
        lacking = [
            (of, 0, of.size) for of, data in zip(objects, found, strict=True) if data is None
        ]
        fetched = iter(self.source.read(Ranges.of(lacking)))
        return (next(fetched) if data is None else data for data in found)

    def read_range(self, url: str, start: int, length: int) -> bytes:
        of = self.object_at(url)
        stop = max(start, min(start + length, of.size))
        found = self._from_whole(of, start, stop)
        return self.source.read_one(of, start, stop) if found is None else found

    def fetch_files_soon(self, urls: Sequence[str]) -> None:
        if unknown := [url for url in urls if not self.listings.known_head(url)]:
            self.listings.ask(unknown)
        path_of = self.source.path_of_whole
        self.source.hint([r for r in self.whole_ranges(urls) if not os.path.exists(path_of(r[0]))])

    def whole_ranges(self, urls: Sequence[str]) -> _Ranges:
        """Of the files whose sizes are known."""
        heads = [(url, self.listings.known_head(url)) for url in urls]
        return [(Object(url, *head), 0, head.size) for url, head in heads if head]

    def local_paths(self, urls: Sequence[str], for_good: bool) -> Sequence[str]:
        objects = [self.object_at(url) for url in urls]
        return self.links.each("local_paths", objects, attrgetter("url"), for_good)

    def _from_whole(self, of: Object, start: int, stop: int) -> bytes | None:
        try:
            descriptor = open_for_reading(self.source.path_of_whole(of))
        except FileNotFoundError:
            return None
        try:
            data = read_at(descriptor, stop - start, start)
        finally:
            os.close(descriptor)
        return data if len(data) == stop - start else None
