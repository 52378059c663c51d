"""The one interface through which all data is listed and read.

A store raises `DataError`, with the `OSError` behind it as its cause, so that one which may pass
is tried again.
"""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import IO, TYPE_CHECKING, Literal, Protocol, TypeAlias

from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, Indices
from pipelines.core.retrying import is_out_of_descriptors
from pipelines.storage.versions import FileVersions, Stat

if TYPE_CHECKING:
    from pipelines.storage.index_sharing import IndexSharing

Kind: TypeAlias = Literal["file", "folder"]


class Entry(Protocol):
    """A name in a folder."""

    @property
    def name(self) -> str: ...

    def is_dir(self) -> bool: ...

    def is_symlink(self) -> bool: ...


class RowTable(Protocol):
    """Rows of one length that lie end to end in each file."""

    def take(self, numbers: Indices, rows: Indices) -> Array:
        """The bytes of a row for each file number and row number, as one new array."""


class RangeReader(Protocol):
    """Reads ranges of files by their numbers. It can be pickled, and shared by threads."""

    def read(self, number: int, offset: int, length: int, *, verify: bool = True) -> bytes:
        """`length` bytes from `offset`, or as many as the file has.

        Indexing follows the look at the versions too closely to `verify` them again.
        """

    def read_array(self, number: int, offset: int, length: int) -> Array:
        """One long range, as writable bytes."""

    def gather(self, numbers: Indices, starts: Indices, stops: Indices) -> list[bytes]:
        """The bytes from each start to each stop."""

    def gather_rows(self, numbers: Indices, offsets: Indices, length: int) -> Array:
        """Ranges of one length, as the rows of one new array."""

    def row_table(self, offsets: Indices, counts: Indices, length: int) -> RowTable:
        """For files that each hold `counts` rows from `offsets` on."""

    def prefetch(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        """Names ranges that the plan is coming to, and does not wait for them."""

    def fetch_soon(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        """Starts fetching the remote ones of ranges that are about to be read, planned or not."""

    def peek(
        self, numbers: Indices, starts: Indices, stops: Indices
    ) -> Sequence[bytes | DataError]:
        """As `gather`, for bytes that go into an index. Nothing around them is fetched or kept."""

    def streaming(self, numbers: Iterable[int]) -> AbstractContextManager[None]:
        """While these files are read from start to end, one after another."""

    def release_files(self) -> None:
        """Lets go of what it holds. Reads that are under way finish, and later ones work."""


class Store(Protocol):
    """Where files lie. Every store also takes local paths, as cached copies stand in for files."""

    cache_dir: Path
    shared: "IndexSharing"

    @property
    def cache_bytes(self) -> int:
        """The most that the cache of remote files holds. 0 if none has been asked for."""

    def absolute(self, path: str) -> str:
        """The path as it holds from any working folder."""

    def real_path(self, path: str) -> str:
        """The path with its links followed."""

    def folder_id(self, folder: str) -> Hashable:
        """Equal for all the paths that lead to one folder."""

    def kind(self, path: str) -> Kind | None:
        """None if nothing is there."""

    def has_met(self, path: str) -> bool:
        """Whether it is local, or in a store that this run reads. A service has a URL too."""

    def list(self, folder: str, starting: str = "") -> Iterator[Entry]:
        """In any order. With `starting`, it may leave out all but the files that start so."""

    def list_below(self, top: str, levels: Sequence[re.Pattern[str]], deep: bool) -> None:
        """Prepares `list` for the folders whose names match at each level, and if `deep` below."""

    def look_up(self, paths: Iterable[str]) -> None:
        """Prepares `stat` and `kind` for many files."""

    def stat(self, path: str) -> Stat: ...

    def open(self, path: str) -> IO[bytes]:
        """A seekable file, for a library that parses it."""

    def read_files(self, paths: Iterable[str], max_bytes: int) -> Iterator[bytes]:
        """The whole of each small file."""

    def prefetch_files(self, paths: Iterable[str]) -> None:
        """As a reader's `prefetch`, for whole files."""

    def fetch_files_soon(self, paths: Iterable[str]) -> None:
        """As a reader's `fetch_soon`, for whole files."""

    def read_range(self, path: str, start: int, length: int) -> bytes:
        """Of a file that is read once. It is shorter only where the file ends."""

    def reader(self, files: FileVersions, scattered: bool) -> RangeReader:
        """`scattered` says that a read tells nothing about where the next will be."""

    def local_path(self, path: str) -> str:
        """A file on this machine with the same bytes, for code that insists on one."""

    def lasting_paths(self, paths: Sequence[str]) -> Sequence[str]:
        """As `local_path`, whose copies may go once a few more have been asked for."""


def unreadable(path: str, error: OSError) -> DataError:
    refuse_if_out_of_descriptors(error)
    return DataError(
        f"{path} cannot be read: {error.strerror}.\n"
        "Restore the file or its permissions, or give a path that leaves it out."
    )


def too_large(path: str, size: int) -> DataError:
    return DataError(
        f"{path} has {size:,} bytes, far more than a file of its kind.\n"
        "Remove it, or give a path that leaves it out."
    )


def refuse_if_out_of_descriptors(error: BaseException) -> None:
    if is_out_of_descriptors(error):
        raise DataError(
            "This process has too many files open to open another.\n"
            "Raise the limit with `ulimit -n`, or close files and loaders that are not in use."
        ) from error
