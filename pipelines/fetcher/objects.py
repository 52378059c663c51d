"""What the fetcher and its clients say to each other."""

import hashlib
import re
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias

from pipelines.core.urls import unsigned

LARGEST_REQUEST = 8 << 20
# To fetch so few bytes that are not needed costs less than another request.
BRIDGED_BYTES = 64 << 10
LEDGER_NAME = "ledger"
_SUFFIXES = re.compile(r"(\.[A-Za-z0-9]{1,8}){1,2}$")


class ObjectHead(NamedTuple):
    size: int
    version: int

    @classmethod
    def of(cls, size: int, tag: object) -> "ObjectHead":
        """`tag` is the ETag, which some stores quote in one answer and not in another."""
        text = str(tag).removeprefix("W/").strip('"').encode()
        return cls(size, int.from_bytes(hashlib.blake2b(text, digest_size=7).digest(), "little"))


class Object(NamedTuple):
    """One version of a remote file."""

    url: str
    size: int
    version: int

    @property
    def key(self) -> str:
        """Names it in the cache, so another version is never taken for it."""
        text = ascii((unsigned(self.url), self.size, self.version)).encode()
        return hashlib.blake2b(text, digest_size=16).hexdigest()

    def file_name(self, start: int, stop: int) -> str:
        """It keeps the suffix, by which a library may tell the format."""
        suffix = _SUFFIXES.search(self.url[-20:])
        return f"{self.key}-{start}-{stop}{suffix[0] if suffix else ''}"


Range: TypeAlias = tuple[Object, int, int]
"""From a start to a stop."""


class Ranges(NamedTuple):
    """Many ranges, in columns, which are quick to make and to send."""

    objects: list[Object]
    numbers: list[int]
    """For each range, the place of its object among those."""
    starts: list[int]
    stops: list[int]

    @classmethod
    def of(cls, ranges: list[Range]) -> "Ranges":
        starts, stops = [start for _, start, _ in ranges], [stop for _, _, stop in ranges]
        return cls([of for of, _, _ in ranges], list(range(len(ranges))), starts, stops)

    def at(self, position: int) -> Range:
        return self.objects[self.numbers[position]], self.starts[position], self.stops[position]


class InFile(NamedTuple):
    """Where in the cache some bytes lie."""

    path: str
    offset: int
    length: int


Piece: TypeAlias = bytes | InFile


class GroupWish(NamedTuple):
    """For a decoded row group that a batch reads."""

    name: str
    pieces: int
    unmapped: list[int]
    """The pieces whose files the caller needs."""


class Leased(NamedTuple):
    places: list[list[InFile] | None]
    """For each wish. None if that row group has to be decoded."""
    now: int
    term: int
    """After so many samples, a lease that has not been renewed may end."""


class FolderContents(NamedTuple):
    """Of a folder."""

    files: dict[str, ObjectHead | None]
    """None where the listing does not tell."""
    folders: list[str]


class Address(NamedTuple):
    place: str
    key: bytes


class FetcherSettings(NamedTuple):
    folder: Path
    """Of the cached bytes."""
    cache_bytes: int | None
    """None is for as much as half of the disk's room."""
    requests: int
    patience: float
    options: dict[str, Any]
    owner: int
    """Tells this data set's entries of the cache from those of others."""
    nonce: str
    """Stands in for the ETag where a server gives none, so no other loader trusts those bytes."""
    has_run: bool = False
    """Whether it takes over from another fetcher, which the buckets have answered."""
