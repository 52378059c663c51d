"""What is known of the folders and files of stores. Each is asked about only once."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from typing import Any, NamedTuple

import numpy as np
from xxhash import xxh3_64_intdigest

from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import bar_if_slow
from pipelines.core.urls import is_web, split_origin
from pipelines.fetcher.failures import is_denied, is_missing
from pipelines.fetcher.objects import FolderContents, ObjectHead
from pipelines.storage.remote.links import Links
from pipelines.storage.store import Kind

_UNTOLD = -1, 0
_MOST_HEADS_KEPT = 1_000_000
_HEADS_AT_A_TIME = 4096
# A page of a listing tells of 1,000 files, but pages come one by one.
_FILES_WORTH_A_LISTING, _LISTED_FOR_EACH_WANTED = 32, 200


class Name(NamedTuple):
    name: str
    is_folder: bool

    def is_dir(self) -> bool:
        return self.is_folder

    def is_symlink(self) -> bool:
        return False


class _Folder:
    """In a few buffers, which forked workers share and a dict of a million names would not be."""

    def __init__(self, contents: FolderContents) -> None:
        self.folders, self._names = contents.folders, "\0".join(contents.files)
        hashes = np.array([_hash(name) for name in contents.files], np.uint64)
        heads = np.array([head or _UNTOLD for head in contents.files.values()], np.int64)
        order = np.argsort(hashes)
        self._hashes, self._heads = hashes[order], heads.reshape(-1, 2)[order]

    def __iter__(self) -> Iterator[Name]:
        yield from (Name(name, True) for name in self.folders)
        yield from (Name(name, False) for name in self._names.split("\0") if name)

    def head(self, name: str) -> ObjectHead | None:
        at = self._place_of(name)
        return None if at is None else ObjectHead(*self._heads[at].tolist())

    def note(self, name: str, head: ObjectHead) -> bool:
        """Whether it has such a file."""
        if (at := self._place_of(name)) is not None:
            self._heads[at] = head
        return at is not None

    def _place_of(self, name: str) -> int | None:
        wanted = _hash(name)
        at = int(self._hashes.searchsorted(np.uint64(wanted)))
        return at if at < len(self._hashes) and self._hashes.item(at) == wanted else None


def _hash(name: str) -> int:
    return xxh3_64_intdigest(name.encode(errors="surrogatepass"))


class Listings:
    def __init__(self, links: Links, progress: bool) -> None:
        self._links, self._progress = links, progress
        self._folders: dict[str, _Folder] = {}
        self._parts: dict[str, dict[str, _Folder]] = {}
        """Of folders: the files whose names start in some way."""
        self._heads: dict[str, ObjectHead] = {}
        self._kinds: dict[str, Kind | None] = {}
        self._asked, self._listed_at = Counter[str](), dict[str, float]()
        self._origins: set[str] = set()
        """Those that have answered."""

    def known(self) -> tuple[Any, ...]:
        """For `adopt` on another machine."""
        return self._folders, self._parts, self._heads, self._kinds, self._origins

    def adopt(self, known: tuple[Any, ...]) -> None:
        self._folders, self._parts, self._heads, self._kinds, self._origins = known

    def has_met(self, url: str) -> bool:
        return split_origin(url)[0] in self._origins

    def known_head(self, url: str) -> ObjectHead | None:
        folder, _, name = url.rpartition("/")
        if listed := self._folders.get(folder):
            if (head := listed.head(name)) and head.size >= 0:
                return head
        elif folder in self._parts:
            for part in self._parts[folder].values():
                if (head := part.head(name)) and head.size >= 0:
                    return head
        return self._heads.get(url)

    def head(self, url: str) -> ObjectHead:
        if head := self.known_head(url):
            return head
        if isinstance(answer := self.ask([url])[0], DataError):
            raise answer
        return answer

    def look_up(self, urls: Sequence[str], asks: bool = True) -> list[str]:
        """Gives those that no listing tells of. With `asks`, they are asked about side by side."""
        if not (unknown := [url for url in urls if not self.known_head(url)]):
            return []
        for folder, files in Counter(url.rpartition("/")[0] for url in unknown).items():
            if folder in self._folders or is_web(folder):
                continue
            self._asked[folder] += files
            if (asked := self._asked[folder]) >= self._listed_at.get(
                folder, _FILES_WORTH_A_LISTING
            ):
                self._listed_at[folder] = 8 * asked
                with suppress(DataError):  # reading may be allowed, and listing not
                    self._list([folder], False, asked * _LISTED_FOR_EACH_WANTED)
        unknown = [url for url in unknown if not self.known_head(url) and self._may_be_file(url)]
        if asks and unknown:
            with bar_if_slow("Looking up", unit="files", shown=self._progress) as count:
                for at in range(0, len(unknown), _HEADS_AT_A_TIME):
                    count(len(self.ask(unknown[at : at + _HEADS_AT_A_TIME])))
        return unknown

    def _may_be_file(self, url: str) -> bool:
        folder, _, name = url.rpartition("/")
        listed = self._folders.get(folder)
        # A server may leave files out of its index page.
        return not listed or listed.head(name) is not None or is_web(url)

    def ask(self, urls: list[str]) -> list[ObjectHead | DataError]:
        answers = self._links.each("heads", urls, str)
        if len(self._heads) > _MOST_HEADS_KEPT:
            self._heads = {}
        for url, answer in zip(urls, answers, strict=True):
            if not isinstance(answer, DataError):
                folder, _, name = url.rpartition("/")
                if not (folder in self._folders and self._folders[folder].note(name, answer)):
                    self._heads[url] = answer
                self._origins.add(split_origin(url)[0])
        return answers

    def kind(self, url: str) -> Kind | None:
        if url in self._folders:
            return "folder"
        if self.known_head(url):
            return "file"
        folder, _, name = url.rpartition("/")
        if listed := self._folders.get(folder):
            if name in listed.folders:
                return "folder"
            if not self._may_be_file(url):
                return None
        if url not in self._kinds:
            self._kinds[url] = self._ask_kind(url)
        return self._kinds[url]

    def _ask_kind(self, url: str) -> Kind | None:
        """A denial is an error only while nothing at all has been allowed."""
        origin, key = split_origin(url)
        if not key and is_web(url):
            return "folder"
        denial = None
        try:
            if key and self.head(url):
                return "file"
        except DataError as error:
            if not (is_missing(error) or is_denied(error)):
                raise
            denial = error if is_denied(error) else None
        try:
            if self._links.of(url).call("is_folder", url) or not key:
                self._origins.add(origin)
                return "folder"
        except DataError as error:
            if is_missing(error) and not key:
                raise ConfigError(
                    f"The server does not know {origin}.\nCheck it, and storage.options.endpoint."
                ) from None
            if not (is_missing(error) or is_denied(error)):
                raise
            denial = denial or (error if is_denied(error) else None)
        if denial and origin not in self._origins:
            raise denial
        return None

    def entries(self, folder: str, starting: str) -> Iterator[Name]:
        if starting and folder not in self._folders:
            parts = self._parts.setdefault(folder, {})
            if starting not in parts:
                with self._counter(folder) as count:
                    link = self._links.of(folder)
                    if contents := link.call("starting_with", folder, starting, progress=count):
                        parts[starting] = _Folder(contents)
            if starting in parts:
                return iter(parts[starting])
        self._list([folder], deep=False)
        if folder not in self._folders and is_web(folder):
            raise DataError(
                f"{folder} cannot be listed: the server has no index page for it.\n"
                "Name the files in a list, or with braces as in part-{00..99}.tar."
            )
        if folder not in self._folders:
            raise DataError(f"{folder} cannot be listed: there is no such folder.\nCheck the URL.")
        return iter(self._folders[folder])

    def list_below(self, top: str, levels: Sequence[re.Pattern[str]], deep: bool) -> None:
        """A level at a time, with its folders side by side."""
        folders, depth = [top], 0
        while folders and (deep or depth <= len(levels)):
            self._list(folders, deep and depth >= len(levels))
            folders = [
                f"{folder}/{name}"
                for folder in folders
                for name in (self._folders[folder].folders if folder in self._folders else ())
                if name[0] != "." and (depth >= len(levels) or levels[depth].fullmatch(name))
            ]
            depth += 1

    def _list(self, folders: list[str], deep: bool, most: float = math.inf) -> None:
        if unlisted := [folder for folder in folders if folder not in self._folders]:
            with self._counter(unlisted[0]) as count:
                link = self._links.of(unlisted[0])
                trees = link.call("trees", unlisted, deep, most, progress=count)
            while trees:
                url, contents = trees.popitem()
                self._folders.setdefault(url, _Folder(contents))

    def _counter(self, folder: str) -> AbstractContextManager[Callable[[int], object]]:
        label = f"Listing {split_origin(folder)[0]}"
        return bar_if_slow(label, unit="objects", shown=self._progress)
