"""Reads ranges of a set of files of which some are remote."""

import os
import time
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, suppress
from itertools import count
from typing import Any, TypeVar

import numpy as np

from pipelines.core import buffers
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, Indices
from pipelines.core.urls import is_url
from pipelines.fetcher.objects import Object, Range, Ranges
from pipelines.storage.local.file_reads import stat_of
from pipelines.storage.local.range_reader import LocalReader
from pipelines.storage.remote.piece_mappings import SHORTEST_PIECE, PieceMappings, Pieces
from pipelines.storage.remote.remote_bytes import RemoteBytes, worth_a_request
from pipelines.storage.remote.wanted import listener
from pipelines.storage.store import RowTable
from pipelines.storage.versions import FileVersions, Located

T = TypeVar("T")

_SECONDS_TRUSTED, _COPIES_CHECKED = 1.0, 32
_LONGEST_MAPPED_ROW = 16 << 10


class RemoteReader:
    """Once the cache has all the files as a whole, it reads those as fast as any local ones."""

    def __init__(self, source: RemoteBytes, files: FileVersions, scattered: bool) -> None:
        self._source, self._files, self._scattered = source, files, scattered
        self.sizes = files.sizes
        self._is_remote = np.array([is_url(files.paths[n]) for n in range(len(files.paths))])
        self.remote_sizes = np.where(self._is_remote, files.sizes, 0)
        self._of_local_files = LocalReader(files, scattered)
        self._trusted_until, self._turns = 0.0, count()
        self._objects: dict[int, Object] = {}
        self._numbers: dict[Object, int] = {}
        self._forget_copies()

    def _forget_copies(self) -> None:
        self._mapped = PieceMappings(self.sizes)
        self._found_whole: dict[int, Located] = {}
        self._of_copies: LocalReader | None = None
        self.tables_of_copies: dict[RowTable, RowTable] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return RemoteReader, (self._source, self._files, self._scattered)

    def release_files(self) -> None:
        self._of_local_files.release_files()
        self._forget_copies()

    def ranges(self, table: Iterable[Iterable[int]]) -> list[Range]:
        """Of rows of file number, start and stop."""
        known = self._objects
        return [(known.get(n) or self._object(n), start, stop) for n, start, stop in table]

    def _columns(self, numbers: Indices, starts: Indices, stops: Indices) -> Ranges:
        distinct, places = np.unique(numbers, return_inverse=True)
        objects = [self._objects.get(n) or self._object(n) for n in distinct.tolist()]
        return Ranges(objects, places.tolist(), starts.tolist(), stops.tolist())

    def _object(self, number: int) -> Object:
        size, version = self.sizes.item(number), self._files.versions.item(number)
        self._objects[number] = of = Object(self._files.paths[number], size, version)
        self._numbers[of] = number
        return of

    def copies(self) -> LocalReader | None:
        """A reader of the whole copies, if all are there. It looks at each only until it is."""
        if self._of_copies and (time.monotonic() < self._trusted_until or self._are_still_there()):
            return self._of_copies
        found, files = self._found_whole, len(self.sizes)
        for number in range(len(found), files):
            if not self.remote_sizes[number]:
                found[number] = Located(self._files.paths[number], self._files.stat(number))
                continue
            path = self._source.path_of_whole(self._objects.get(number) or self._object(number))
            try:
                stat = stat_of(os.stat(path))
            except OSError:
                return None
            if stat.size != self.sizes[number]:
                return None
            found[number] = Located(path, stat)
        paths, stats = zip(*(found[number] for number in range(files)), strict=True)
        self._mapped = PieceMappings(self.sizes)
        copies = self._of_copies = LocalReader(FileVersions(paths, stats), self._scattered)
        return copies

    def _are_still_there(self) -> bool:
        """A mapped copy can be read after it has been evicted, but its room would not be free."""
        self._trusted_until = time.monotonic() + _SECONDS_TRUSTED
        found = self._found_whole
        numbers = [next(self._turns) % len(found) for _ in range(min(len(found), _COPIES_CHECKED))]
        copies = (found[number].path for number in numbers if self.remote_sizes[number])
        if not (are_there := all(map(os.path.exists, copies))):
            self._forget_copies()
        return are_there

    def _from_copies(self, read: Callable[[LocalReader], T]) -> T | None:
        if copies := self.copies():
            with suppress(DataError):  # one has been evicted or cleared
                return read(copies)
            self._forget_copies()
        return None

    def read(self, number: int, offset: int, length: int, *, verify: bool = True) -> bytes:
        stop = min(offset + length, self.sizes.item(number))
        return self.gather(*np.array([[number], [offset], [max(offset, stop)]]))[0]

    def read_array(self, number: int, offset: int, length: int) -> Array:
        array = self._from_copies(lambda copies: copies.read_array(number, offset, length))
        if array is None:
            array = self.gather_rows(np.array([number]), np.array([offset]), length)[0]
        return array

    def gather(self, numbers: Indices, starts: Indices, stops: Indices) -> list[bytes]:
        if self.remote_sizes[numbers].all():
            found = self._from_copies(lambda copies: copies.gather(numbers, starts, stops))
            return found or self._source.read(self._columns(numbers, starts, stops))
        is_remote, is_local = self.remote_sizes[numbers] > 0, ~self._is_remote[numbers]
        remote = iter(self.gather(numbers[is_remote], starts[is_remote], stops[is_remote]))
        local = iter(
            self._of_local_files.gather(numbers[is_local], starts[is_local], stops[is_local])
        )
        kinds = zip(is_remote.tolist(), is_local.tolist(), strict=True)
        return [next(remote) if far else next(local) if near else b"" for far, near in kinds]

    def gather_rows(self, numbers: Indices, offsets: Indices, length: int) -> Array:
        rows = self._from_copies(lambda copies: copies.gather_rows(numbers, offsets, length))
        if rows is not None:
            return rows
        rows, stops = buffers.empty((len(numbers), length), np.uint8), offsets + length
        if rows.size and self._is_remote[numbers].all():
            self._fill(rows, numbers, offsets)
        elif rows.size:
            rows.reshape(-1).data[:] = b"".join(self.gather(numbers, offsets, stops))
        return rows

    def _fill(self, rows: Array, numbers: Indices, offsets: Indices) -> None:
        lacking, length = np.arange(len(rows)), rows.shape[1]

        def ranges() -> Ranges:
            return self._columns(numbers[lacking], offsets[lacking], offsets[lacking] + length)

        if length <= _LONGEST_MAPPED_ROW and self._source.links.has_cache:
            lacking = self._mapped.fill(rows, numbers, offsets, self._pieces_at)
        if len(lacking) == len(rows):
            self._source.read_into(rows.reshape(-1).data, ranges())
        elif len(lacking):
            rest = np.empty((len(lacking), length), np.uint8)
            self._source.read_into(rest.reshape(-1).data, ranges())
            rows[lacking] = rest

    def _pieces_at(self, numbers: Indices, offsets: Indices) -> Pieces:
        asked, known = self._columns(numbers, offsets, offsets), self._numbers
        link = self._source.links.of(asked.objects[0].url)
        pieces = link.call("pieces_near", asked, SHORTEST_PIECE).items()
        return {(known[of], start): piece for (of, start), piece in pieces if of in known}

    def row_table(self, offsets: Indices, counts: Indices, length: int) -> RowTable:
        return _RemoteTable(self, offsets, counts, length)

    def prefetch(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        """A fetch is announced much earlier than a read from disk, by whoever is listening."""
        if wanted := listener():
            self._trusted_until = 0.0
        if wanted and self.copies():
            wanted.has_local_copies = True
        elif wanted:
            far = self._is_remote[numbers]
            wanted.add(self, numbers[far], starts[far], stops[far])
        else:
            self._from_copies(lambda copies: copies.prefetch(numbers, starts, stops))

    def fetch_soon(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        if not self.copies():
            table = np.stack([numbers, starts, stops], axis=1)[self._is_remote[numbers]]
            self._source.hint(worth_a_request(self.ranges(table.tolist())))

    def peek(self, numbers: Indices, starts: Indices, stops: Indices) -> list[bytes | DataError]:
        if self.copies():
            return list(self.gather(numbers, starts, stops))
        table, far = np.stack([numbers, starts, stops], axis=1), self._is_remote[numbers]
        remote = iter(self._source.peek(self.ranges(table[far].tolist())))
        local = iter(self._of_local_files.gather(*table[~far].T))
        return [next(remote if each else local) for each in far.tolist()]

    def streaming(self, numbers: Iterable[int]) -> AbstractContextManager[None]:
        return self._source.streaming([self._object(n) for n in numbers if self._is_remote[n]])


class _RemoteTable:
    def __init__(
        self, reader: RemoteReader, offsets: Indices, counts: Indices, length: int
    ) -> None:
        self._reader, self._offsets, self._counts, self._length = reader, offsets, counts, length

    def __reduce__(self) -> tuple[Any, ...]:
        return _RemoteTable, (self._reader, self._offsets, self._counts, self._length)

    def take(self, numbers: Indices, rows: Indices) -> Array:
        copies, tables = self._reader.copies(), self._reader.tables_of_copies
        if (table := tables.get(self)) is None and copies:
            table = tables[self] = copies.row_table(self._offsets, self._counts, self._length)
        if table:
            try:
                return table.take(numbers, rows)
            except DataError:  # a copy has been evicted or cleared
                self._reader.release_files()
        offsets = self._offsets[numbers] + rows * self._length
        return self._reader.gather_rows(numbers, offsets, self._length)
