"""The one interface through which all data is listed and read.

A store raises `DataError`, with the `OSError` behind it as its cause, so that one which may pass
is tried again.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import IO, Literal, Protocol, TypeAlias

from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, Indices
from pipelines.core.retrying import is_out_of_descriptors
from pipelines.storage.versions import FileVersions, Stat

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
        """Starts fetching ranges that will be read soon, and does not wait for them."""

    def release_files(self) -> None:
        """Lets go of what it holds. Reads that are under way finish, and later ones work."""


class Store(Protocol):
    """Where files lie. Every store also takes local paths, as cached copies stand in for files."""

    def absolute(self, path: str) -> str:
        """The path as it holds from any working folder."""

    def real_path(self, path: str) -> str:
        """The path with its links followed."""

    def folder_id(self, folder: str) -> Hashable:
        """Equal for all the paths that lead to one folder."""

    def kind(self, path: str) -> Kind | None:
        """None if nothing is there."""

    def list(self, folder: str) -> Iterator[Entry]:
        """In any order."""

    def stat(self, path: str) -> Stat: ...

    def open(self, path: str) -> IO[bytes]:
        """A seekable file, for a library that parses it."""

    def read_files(self, paths: Iterable[str], max_bytes: int) -> Iterator[bytes]:
        """The whole of each small file."""

    def read_range(self, path: str, start: int, length: int) -> bytes:
        """Of a file that is read once. It is shorter only where the file ends."""

    def reader(self, files: FileVersions, scattered: bool) -> RangeReader:
        """`scattered` says that a read tells nothing about where the next will be."""

    def local_path(self, path: str) -> str:
        """A file on this machine with the same bytes, for code that insists on one."""


def unreadable(path: str, error: OSError) -> DataError:
    refuse_if_out_of_descriptors(error)
    return DataError(
        f"{path} cannot be read: {error.strerror}.\n"
        "Restore the file or its permissions, or give a path that leaves it out."
    )


def refuse_if_out_of_descriptors(error: BaseException) -> None:
    if is_out_of_descriptors(error):
        raise DataError(
            "This process has too many files open to open another.\n"
            "Raise the limit with `ulimit -n`, or close files and loaders that are not in use."
        ) from error
