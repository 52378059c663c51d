"""The `.idx` file beside each of Megatron's `.bin` files: the ids' type and where documents start.

After its header come the int32 length of each sequence, the int64 byte offset of each, and the
int64 number of each sequence that starts a document. All is little-endian.
"""

import struct
from collections.abc import Generator
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.core.protocols import Indices
from pipelines.sources.tokens.searching import Request, Searcher, values_between
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import Store

_HEADER = struct.Struct("<9sQBQQ")
_MAGIC = b"MMIDIDX\0\0"
_TYPES = {1: "u1", 2: "i1", 3: "<i2", 4: "<i4", 5: "<i8", 8: "<u2"}


class _IndexHeader(NamedTuple):
    dtype: np.dtype[Any]
    sequences: int
    starts: int
    """The entries of the documents' table, whose last is the end of the last document."""

    @property
    def offsets_at(self) -> int:
        return _HEADER.size + 4 * self.sequences

    @property
    def starts_at(self) -> int:
        return _HEADER.size + 12 * self.sequences


def with_suffix(store: Store, path: str) -> str:
    """Megatron names a pair of files by what comes before their suffixes."""
    stem = path.removesuffix(".idx")
    is_prefix = stem != path or not (path.endswith((".bin", ".npy")) or store.kind(path))
    return f"{stem}.bin" if is_prefix and store.kind(f"{stem}.idx") == "file" else path


class MegatronIndexes:
    """Of those `data` files that have one, by the numbers of these."""

    def __init__(self, data: FileSet, context: Context) -> None:
        store, self._data = data.store, data
        paths = {n: data.paths[n] for n in range(len(data))}
        wanted = {n: f"{path[:-4]}.idx" for n, path in paths.items() if path.endswith(".bin")}
        store.look_up(wanted.values())
        found = {n: path for n, path in wanted.items() if store.kind(path) == "file"}
        self._places = {number: at for at, number in enumerate(found)}
        self._headers: dict[int, _IndexHeader] = {}
        if found:
            self.files = FileSet(store, list(found.values()), progress=context.progress)
            first_bytes = self.files.first_bytes(_HEADER.size)
            self._headers = {n: self._header(at, first_bytes(at)) for n, at in self._places.items()}
            self._require_sizes()
            self._searcher = Searcher(self.files.reader)
        self.sequences = sum(header.sequences for header in self._headers.values())

    def __len__(self) -> int:
        return len(self._headers)

    def type_of(self, number: int) -> np.dtype[Any] | None:
        return self._headers[number].dtype if number in self._headers else None

    def edges_of(self, number: int) -> Indices:
        """Where each document of a file starts, in tokens, and where the last ends."""
        header, place = self._headers[number], self._places[number]
        raw = self.files.reader.read(place, 0, header.starts_at + 8 * header.starts)
        lengths = np.frombuffer(raw, "<i4", header.sequences, _HEADER.size)
        offsets = np.frombuffer(raw, "<i8", header.sequences, header.offsets_at)
        starts = np.frombuffer(raw, "<i8", header.starts, header.starts_at)
        edges = np.append(0, np.cumsum(lengths, dtype=np.int64))
        if not len(starts) or starts[-1] != header.sequences:  # the last was never ended
            starts = np.append(starts, header.sequences)
        is_sound = starts[0] == 0 and (np.diff(starts) >= 0).all() and (lengths >= 0).all()
        if not (is_sound and np.array_equal(edges[:-1] * header.dtype.itemsize, offsets)):
            raise self._damaged(place)
        of_documents: Indices = edges[starts]
        return of_documents

    def starts_within(self, numbers: Indices, firsts: Indices, length: int) -> list[Indices]:
        """Where documents start in each run of tokens. It reads a few pages of the index."""
        runs = zip(numbers.tolist(), firsts.tolist(), strict=True)
        return self._searcher.run([self._search(*run, length) for run in runs])

    def release_files(self) -> None:
        if self._headers:
            self.files.reader.release_files()

    def _search(self, number: int, first: int, length: int) -> Generator[Request, bytes, Indices]:
        header, place = self._headers[number], self._places[number]
        width, size = header.dtype.itemsize, self._data.sizes.item(number)
        wanted = range(first * width, (first + length) * width)
        before, offsets = yield from values_between(
            place, header.offsets_at, header.sequences, size, wanted
        )
        if not len(offsets):
            return offsets
        wanted = range(before, before + len(offsets))
        _, starts = yield from values_between(
            place, header.starts_at, header.starts, header.sequences, wanted
        )
        places: Indices = offsets[starts - before] // width - first
        return places

    def _header(self, place: int, head: bytes) -> _IndexHeader:
        path = self.files.paths[place]
        magic, version, code, sequences, starts = _HEADER.unpack(head.ljust(_HEADER.size, b"\0"))
        if (magic, version) != (_MAGIC, 1):
            raise DataError(
                f"{path} is not Megatron's index of version 1.\nCopy it again, or move it away "
                "and set source.dtype."
            )
        if code not in _TYPES:
            raise DataError(f"{path} states a type that is no whole number.\nGive files of ids.")
        header = _IndexHeader(np.dtype(_TYPES[code]), sequences, starts)
        modes = self.files.sizes.item(place) - header.starts_at - 8 * starts
        if modes not in (0, sequences):
            raise self._damaged(place)
        return header

    def _require_sizes(self) -> None:
        """The last sequence must end where the data does."""
        filled = {n: header for n, header in self._headers.items() if header.sequences}
        ranges = [
            (self._places[number], stop - width, stop)
            for number, header in filled.items()
            for stop, width in ((header.offsets_at, 4), (header.starts_at, 8))
        ]
        found = self.files.reader.peek(*np.array(ranges, np.int64).reshape(-1, 3).T)
        values = iter(found)
        for number, header in self._headers.items():
            length, offset = (_number(next(values)) if header.sequences else 0 for _ in range(2))
            needed, size = offset + length * header.dtype.itemsize, self._data.sizes.item(number)
            if needed != size:
                raise DataError(
                    f"{self._data.paths[number]} has {size:,} bytes, but its .idx describes "
                    f"{needed:,}.\nCopy or write both again."
                )

    def _damaged(self, place: int) -> DataError:
        return DataError(
            f"{self.files.paths[place]} is damaged or cut short.\nCopy or write it again."
        )


def _number(found: bytes | DataError) -> int:
    if isinstance(found, DataError):
        raise found
    return int.from_bytes(found, "little", signed=True)
