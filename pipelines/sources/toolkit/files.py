"""The files of a format: listed, indexed once, and read through the store."""

import reprlib
import secrets
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property, partial
from numbers import Integral, Real
from typing import IO, Any, Self

import numpy as np
from numpy.typing import ArrayLike

from pipelines.components.code_version import code_version
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import bar
from pipelines.core.protocols import Array, Indices, Sample
from pipelines.sources.file_source import file_facts
from pipelines.sources.folder_doubts import doubt_choice_of_files
from pipelines.sources.numbering import Numbering
from pipelines.sources.split_files import BySplit, of_the_split
from pipelines.sources.toolkit.json_arrays import json_blocks
from pipelines.sources.toolkit.lines import Lines, PipedLines, Split, line_blocks
from pipelines.sources.toolkit.records import Records
from pipelines.sources.toolkit.rows import Rows
from pipelines.sources.toolkit.scans import Scan, scan_files
from pipelines.sources.toolkit.windowed_rows import WindowedRows
from pipelines.sources.windows import Windows
from pipelines.storage import store_for
from pipelines.storage.cache.copies import (
    MAX_UNPACKED_GB,
    CachedCopy,
    MappedCopies,
    RoomCheck,
    with_copies,
)
from pipelines.storage.compression import compressed_or_not
from pipelines.storage.file_set import FileSet
from pipelines.storage.listing import Listing, list_files
from pipelines.storage.pairing import PairBy, pair_files
from pipelines.storage.pipes import Pipe, is_pipe
from pipelines.storage.remote.decoded_groups import DecodedGroups
from pipelines.storage.text import uncompressed
from pipelines.storage.visiting import thread_pool

_COPIES_AT_A_TIME = 4
_BYTES_BETWEEN_CHECKS = 1 << 20


class Files:
    """The files that `path` names, in natural order, on a disk or in a bucket.

    A file's number is its place in that order. `lines`, `json_records`, `records` and `rows` make a
    source of the files, on which you may set optional members such as `classes`.

    With `opened=True`, a scan gets an open binary file in place of a path. Prefer that, `open` and
    `gather` to paths, since they do not need the files to be local. Scans of remote files run on
    several threads, except that of `records` with `opened`.

    A scan's result is cached if it is a plain function in a file, with no closure or defaults. It
    runs again when that file or the data changes. A scan that fails stops the loader, also under
    `on_error: skip`.

    Args:
        suffixes: The files to take from a folder.
        root: The folder at which relative paths start.
        max_unpacked_gb: Refuses a compressed file that unpacks to more.
        option: The config key that `path` came from, for messages.
        by_split: Pass on your format's option of this name. Leave it out if it has none.

    Attributes:
        locations: Where each file lies, for messages.
        names: For each file, the part of its path that the wildcards matched.
    """

    def __init__(
        self,
        context: Context,
        path: str | list[str],
        suffixes: Iterable[str] = ("",),
        *,
        root: str | None = None,
        option: str = "source.path",
        max_unpacked_gb: float = MAX_UNPACKED_GB,
        by_split: BySplit = "no such option",
    ) -> None:
        self._context, self._store, self._max_gb = context, store_for(context), max_unpacked_gb
        self._pipe = str(path) if is_pipe(path) and root is None else None
        kinds = compressed_or_not(_as_tuple(suffixes))
        listing = Listing()
        if self._pipe is None:
            shown = context.progress
            listing = list_files(self._store, path, kinds, option=option, root=root, progress=shown)
            doubt_choice_of_files(listing, context, option)
            listing = of_the_split(listing, context, option, by_split)
        self._use(listing)

    def _use(self, listing: Listing) -> None:
        scattered = self._context.access == "scattered"
        self._listing = listing
        self._files = FileSet(self._store, listing.paths, scattered=scattered)
        self._files.take_fingerprint(self._context.cache_dir)
        self.locations = listing.paths
        self.names = listing.names

    @classmethod
    def paired(
        cls,
        context: Context,
        fields: Mapping[str, str | list[str]],
        suffixes: Iterable[str] | Mapping[str, Iterable[str]] = ("",),
        *,
        root: str | None = None,
        pair_by: PairBy = "name",
    ) -> dict[str, Self]:
        """For `{field: path}`, a `Files` for each field, in which partners have the same number.

        `suffixes` may be `{field: suffixes}`. Files pair as those of `npy` do, and errors name the
        options `fields` and `pair_by`, so offer those. Each side's fingerprint covers only its own
        files.
        """
        if not isinstance(suffixes, Mapping):
            suffixes = dict.fromkeys(fields, _as_tuple(suffixes))
        sides = {}
        for name, path in fields.items():
            kinds, option = suffixes.get(name, ("",)), f"source.fields.{name}"
            sides[name] = cls(context, path, kinds, root=root or ".", option=option)
        _refuse_mixed_kinds(sides)
        listings = pair_files({name: side._listing for name, side in sides.items()}, pair_by)
        for name, side in sides.items():
            if listings[name] is not side._listing:
                side._use(listings[name])
        return sides

    @cached_property
    def paths(self) -> list[str]:
        """A local path for each file, for a library that takes nothing else.

        Remote files are all downloaded for it, so they must fit the cache, and clearing that during
        a run may break the source.
        """
        return list(self._store.lasting_paths(self.locations))

    @property
    def is_remote(self) -> bool:
        """Whether any of the files lies in a bucket or on the web."""
        return self._files.is_remote

    @property
    def cache_bytes(self) -> int:
        """The most that the cache of remote files holds. 0 if there is none, or no such file."""
        return self._store.cache_bytes if self.is_remote else 0

    @property
    def facts(self) -> dict[str, Any]:
        """For a source's `facts`: `files`, `bytes` and `files passed over`."""
        return file_facts(self._files, self._listing.passed_over)

    def fingerprint(self) -> str:
        """For a source's `fingerprint`. It names the contents as they were listed."""
        return self._files.fingerprint()

    def open(self, number: int) -> IO[bytes]:
        """A seekable binary file, for the caller to close. One that has changed is refused."""
        return self._files.open(self._number(number))

    def require_unchanged(self, number: int) -> None:
        """Raises a `DataError` if a file has changed since it was listed.

        `open` and `gather` check that themselves. Call it for a file that you keep open.
        """
        self._files.require_unchanged(self._number(number))

    def gather(self, numbers: ArrayLike, starts: ArrayLike, stops: ArrayLike) -> list[bytes]:
        """A list with the bytes from each start to each stop of the file with each number.

        The arguments broadcast. Ask for many ranges in one call where you can.
        """
        return self._files.reader.gather(*self._ranges(numbers, starts, stops))

    def gather_rows(self, numbers: ArrayLike, starts: ArrayLike, length: int) -> Array:
        """As `gather` for ranges of one length, as the rows of a new uint8 array.

        Local files are memory-mapped for it, which is several times as fast.
        """
        if not isinstance(length, Integral) or length < 0:
            raise IndexError(
                f"Files.gather_rows takes one length for all, not {reprlib.repr(length)}."
            )
        if (np.asarray(starts) < 0).any():
            raise IndexError(f"Files.gather_rows takes starts from 0, not {np.min(starts)}.")
        files, firsts, _ = self._ranges(numbers, starts, np.add(starts, length))
        return self._files.reader.gather_rows(files, firsts, int(length))

    def prefetch(self, numbers: ArrayLike, starts: ArrayLike, stops: ArrayLike) -> None:
        """Starts fetching ranges of remote files that you are about to read through `open`."""
        self._files.reader.fetch_soon(*self._ranges(numbers, starts, stops))

    def _ranges(
        self, numbers: ArrayLike, starts: ArrayLike, stops: ArrayLike
    ) -> tuple[Indices, Indices, Indices]:
        given = (np.array(each, np.int64, ndmin=1) for each in (numbers, starts, stops))
        files, firsts, lasts = np.broadcast_arrays(*given)
        for number in (files.min(), files.max()) if files.size else ():
            self._number(int(number))
        if (firsts < 0).any() or (lasts < firsts).any():
            raise IndexError("Files.gather takes starts from 0, and stops from each start on.")
        beyond = lasts > self._files.sizes[files]
        if beyond.any():
            at = int(beyond.argmax())
            raise DataError(
                f"{self.locations[files[at]]} has {self._files.sizes[files[at]]:,} bytes, but "
                f"those from {firsts[at]:,} to {lasts[at]:,} are needed.\n"
                "If it is cut short, copy it again."
            )
        return files, firsts, lasts

    def lines(
        self,
        parse: Callable[[str], Sample],
        *,
        encoding: str | None = None,
        skip_blank: bool = False,
    ) -> Any:
        """A source of `parse(line)` for each line, or a stream if the path is a pipe.

        It handles encodings, line ends and compression, and fetches remote files ahead.

        For speed, `parse` may have a method `parse_batch(lines)`. That gets a batch's lines as
        UTF-8 bytes without their ends, and returns the same samples as columns. If it returns None
        or raises an error, they are parsed one by one, and a bad one is named.
        """
        return self._pieces(parse, encoding, partial(line_blocks, skip_blank=skip_blank))

    def json_records(
        self, parse: Callable[[str], Sample], *, encoding: str | None = None, key: str | None = None
    ) -> Any:
        """As `lines`, but a file that is one JSON array gives the text of each element.

        With `key`, each file is one object that has such an array there.
        """
        return self._pieces(parse, encoding, partial(json_blocks, key=key))

    def _pieces(self, parse: Callable[[str], Sample], encoding: str | None, split: Split) -> Any:
        if self._pipe:
            return PipedLines(Pipe(self._pipe, encoding), parse, split)
        arguments = encoding, split, self._max_gb, self._context
        return Lines(self._files, parse, self.facts, *arguments)

    def records(
        self, scan: Scan, parse: Callable[[bytes, Any], Sample], *, opened: bool = False
    ) -> Any:
        """A source with a sample for each `(start, stop, note)` that `scan(path)` yields.

        `parse(data, note)` gets the bytes from start to stop. A note is any JSON value. Compressed
        files are unpacked first, and remote ones are fetched ahead.
        """
        self._require_files()
        readable = uncompressed(self._files, self._max_gb, self._context)
        entries = scan_files(self._files, readable, scan, opened, self._context, reads_all=True)
        return Records(self._files, readable, entries, parse, self.facts)

    def rows(
        self,
        counts: Iterable[int],
        read: Callable[[Indices, Indices], Any],
        *,
        window: int | None = None,
        stride: int | None = None,
    ) -> Any:
        """A source with so many rows in each file. `read(numbers, rows)` reads them.

        It gets the file and the row of each sample, and returns what a source's `read` does. With
        `window`, a sample is that many consecutive rows, and one begins every `stride` rows. `read`
        may have these members:

        - `ranges(numbers, rows)` gives the file numbers, starts and stops of those rows' bytes, so
          that they can be fetched ahead.
        - `skips_columns = True` fetches no more than those ranges, even if whole files would fit
          the cache.
        - `read_narrowed(numbers, rows, fields)` may leave out the fields that are not listed.
        """
        self._require_files()
        given = list(counts)
        are_counts = all(isinstance(each, Real) and each >= 0 and each % 1 == 0 for each in given)
        if len(given) != len(self._files) or not are_counts:
            raise ConfigError(
                f"Files.rows needs a count from 0 for each of {len(self._files):,} files, not "
                f"{reprlib.repr(given)}.\nGive a whole number for each file in its `locations`."
            )
        sizes = np.array(given, np.int64)
        if windows := Windows.of(sizes, window, stride, self.locations):
            return WindowedRows(self._files, windows, self.facts, read)
        return Rows(self._files, Numbering(sizes), self.facts, read)

    def index(self, scan: Scan, *, opened: bool = False) -> list[list[Any]]:
        """For each file, a list of the JSON values that `scan(path)` yields.

        NumPy numbers and arrays become numbers and lists.
        """
        self._require_files()
        entries = scan_files(self._files, self._files, scan, opened, self._context)
        values = iter(entries.at(np.arange(entries.numbering.size)))
        return [[next(values) for _ in range(size)] for size in entries.numbering.file_sizes]

    def copies(self, name: str, make: Callable[[str], Iterable[bytes]]) -> list[str]:
        """For each file, the path of one in the cache with the bytes that `make(path)` yields.

        `make` runs on threads, and again when the data or its own file changes. Put every option
        that it depends on into `name`.
        """
        files = self._files
        copies = self._copies(
            name, code_version(make), lambda n: make(files.local_path(n)), _COPIES_AT_A_TIME
        )
        return [copies.paths[number] for number in range(len(copies))]

    def mapped_copies(self, name: str, make: Callable[[int], Iterable[bytes]]) -> MappedCopies:
        """As `copies` for `make(number)`, with each copy as a read-only uint8 array.

        A copy is mapped at its first use, and made again if it has gone. Those of remote files are
        made in order, so that `make` can fetch ahead. Call the result's `release_files()` from your
        own, and drop your views of it.
        """
        at_a_time = 1 if self.is_remote else _COPIES_AT_A_TIME
        return MappedCopies(self._copies(name, code_version(make), make, at_a_time))

    def decoded_groups(
        self,
        name: str,
        numbers: ArrayLike,
        counts: ArrayLike,
        make: Callable[[int], Iterable[bytes]],
        parse: Callable[[Array], Any],
    ) -> DecodedGroups:
        """Row groups of remote files, which stay decoded in the cache while batches use them.

        For each group, `numbers` has its file, in rising order, and `counts` how many pieces of
        bytes `make(group)` yields. Pieces are numbered on from group to group. The result's
        `get(pieces)` takes the piece of each sample, and gives `{piece: parse(uint8 array)}`. Call
        its `release_files()` from your own.
        """
        if not self.is_remote:
            raise ConfigError("Files.decoded_groups is for remote files.\nUse mapped_copies.")
        how = f"{name} {code_version(make) or secrets.token_hex(8)}"
        groups = np.asarray(numbers, np.int64), np.asarray(counts, np.int64)
        return DecodedGroups(self._store.links, self._files.versions, how, *groups, make, parse)

    def _copies(
        self, name: str, code: str | None, make: Callable[[int], Iterable[bytes]], at_a_time: int
    ) -> FileSet:
        def provided(number: int) -> CachedCopy:
            write, folder = partial(_write_chunks, make, number), self._context.cache_dir
            copy = CachedCopy(self._files, number, name, write, self._max_gb, folder, code or "")
            copy.provide()
            counter.update()
            return copy

        total, shown = len(self._files), self._context.progress
        with (
            thread_pool(at_a_time) as pool,
            bar("Unpacking", unit="files", total=total, shown=shown) as counter,
        ):
            return with_copies(self._files, dict(enumerate(pool.map(provided, range(total)))))

    def _number(self, number: int) -> int:
        self._require_files()
        if not (isinstance(number, Integral) and 0 <= number < len(self._files)):
            raise IndexError(
                f"There is no file {number!r}. Files go by number, below {len(self._files)}."
            )
        return int(number)

    def _require_files(self) -> None:
        if self._pipe:
            raise ConfigError("This format cannot be read from a pipe.\nSave it to a file first.")


def _write_chunks(
    make: Callable[[int], Iterable[bytes]], number: int, out: IO[bytes], check_room: RoomCheck
) -> None:
    unchecked = 0
    for chunk in make(number):
        unchecked += out.write(chunk)
        if unchecked >= _BYTES_BETWEEN_CHECKS:
            check_room()
            unchecked = 0
    check_room()


def _as_tuple(suffixes: Iterable[str]) -> tuple[str, ...]:
    return (suffixes,) if isinstance(suffixes, str) else tuple(suffixes)


def _refuse_mixed_kinds(sides: Mapping[str, Files]) -> None:
    """Two fields that both list 1.wav and 1.txt would pair each file with itself."""
    (lead, first), *others = sides.items()
    repeated = [name for name, count in Counter(first.names).items() if name and count > 1]
    for field, side in others:
        if repeated and side.locations == first.locations:
            raise ConfigError(
                f'source.fields: "{lead}" and "{field}" name the same files, of which several are '
                f'called "{repeated[0]}".\nGive each field a glob for its own kind of file.'
            )
