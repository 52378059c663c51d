"""Delimited text files as one table of text cells, with random access to its rows."""

from bisect import bisect_right
from collections.abc import Iterable
from typing import IO, Any

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError, listed
from pipelines.core.protocols import Indices
from pipelines.sources.numbering import Numbering
from pipelines.sources.tables.dialect import Dialect
from pipelines.sources.tables.head import TableOptions
from pipelines.sources.tables.indexer import FileFacts, FileIndexer
from pipelines.sources.tables.number_blocks import NumberBlock, split_with_numbers
from pipelines.sources.text_scanning import ScannedFile, index_text
from pipelines.storage import store_for
from pipelines.storage.cache.copies import MAX_UNPACKED_GB
from pipelines.storage.file_set import FileSet
from pipelines.storage.text import as_utf8, undecodable
from pipelines.storage.versions import changed

_INDEX_VERSION = 4
_MOST_NOTES = 3


class Table:
    """Scans the files once and keeps their row offsets in the cache."""

    def __init__(
        self,
        paths: list[str],
        options: TableOptions,
        encoding: str | None,
        context: Context,
        max_unpacked_gb: float = MAX_UNPACKED_GB,
    ) -> None:
        self.files = FileSet(store_for(context), paths)
        self.files.take_fingerprint(context.cache_dir)
        text, self.encodings = as_utf8(self.files, encoding, max_unpacked_gb, context)
        self._reader, self._context = text.reader, context

        def scan(file: ScannedFile, out: IO[bytes]) -> dict[str, Any]:
            return vars(FileIndexer(options, file, out).run())

        self._index = index_text(
            self.files,
            text,
            scan,
            context,
            kind="table",
            version=_INDEX_VERSION,
            options=ascii(options).encode(),
        )
        """The start and stop of each row."""
        self.file_facts = [
            FileFacts(**{**facts, "dialect": Dialect(*facts["dialect"])})
            for facts in self._index.facts
        ]
        self.numbering = Numbering(np.array([facts.rows for facts in self.file_facts]))
        self.columns = next((facts.columns for facts in self.file_facts if facts.columns), [])

    def tell_assumptions(self) -> None:
        for note in [note for facts in self.file_facts for note in facts.notes][:_MOST_NOTES]:
            self._context.doubt(note)

    def select(self, names: list[str], exactly: bool) -> "ColumnReader":
        """The named columns, wherever each file has them. `exactly` refuses a file with more."""
        shapes: dict[tuple[Dialect, tuple[int, ...]], int] = {}
        shape_of = np.zeros(len(self.files), np.int64)
        for number, facts in enumerate(self.file_facts):
            if not facts.columns:
                continue
            found = find_columns(names, facts.columns)
            if None in found or (exactly and len(facts.columns) != len(names)):
                raise DataError(
                    f"{self.files.paths[number]} has the columns {listed(facts.columns)}, but "
                    f"the files before it have {listed(self.columns)}.\n"
                    "Narrow source.path, or set source.columns to those that all files have."
                )
            shape = (facts.dialect, tuple(at for at in found if at is not None))
            shape_of[number] = shapes.setdefault(shape, len(shapes))
        return ColumnReader(self, list(shapes), shape_of)

    def _spans(self, indices: Indices) -> tuple[Indices, Indices]:
        starts, stops = self._index.values.reshape(-1, 2).take(indices, axis=0).T
        return starts, stops

    def rows(self, files: Indices, indices: Indices) -> list[bytes]:
        starts, stops = self._spans(indices)
        malformed = indices[starts == stops]  # see `Chunk.spans`
        if len(malformed):
            raise DataError(
                f"{self.locate(malformed[0])}: the row has too few or too many fields.\n"
                "Fix the line."
            )
        return self._reader.gather(files, starts, stops)

    def prefetch(self, indices: Indices) -> None:
        files, _ = self.numbering.locate(indices)
        self._reader.prefetch(files, *self._spans(indices))

    def release_files(self) -> None:
        self._reader.release_files()
        self._index.release_files()

    def locate(self, index: int) -> str:
        number, _ = self.numbering.locate_one(index)
        facts, start = self.file_facts[number], int(self._index.values[2 * index])
        offset, line = facts.landmarks[bisect_right(facts.landmarks, start, key=lambda m: m[0]) - 1]
        above = self._reader.read(number, offset, start - offset)
        line += above.count(facts.dialect.newline.encode())
        return f"{self.files.paths[number]}, line {line}"


class ColumnReader:
    """Reads some columns. Files that share a dialect and a column order are split together."""

    def __init__(
        self, table: Table, shapes: list[tuple[Dialect, tuple[int, ...]]], shape_of: Indices
    ) -> None:
        self._table, self._shapes, self._shape_of = table, shapes, shape_of

    def read(
        self, indices: Indices, blocks: list[NumberBlock] | None = None
    ) -> list[tuple[Indices, Dialect, list[Any]]]:
        """For each group of like rows: their positions in `indices`, dialect and columns.

        A column is a list of text. One in `blocks` may be an array.
        """
        files, _ = self._table.numbering.locate(indices)
        shapes, groups = self._shape_of[files], []
        in_use = np.unique(shapes).tolist() if len(self._shapes) > 1 and len(files) else [0]
        for shape in in_use:
            positions = np.flatnonzero(shapes == shape)
            dialect, wanted = self._shapes[shape]
            rows = self._table.rows(files[positions], indices[positions])
            try:
                columns = split_with_numbers(rows, dialect, list(wanted), blocks or [])
            except UnicodeDecodeError:
                bad = next(
                    at for at, row in enumerate(rows) if row.decode(errors="ignore").encode() != row
                )
                raise undecodable(self._table.locate(int(indices[positions[bad]]))) from None
            if columns is None:
                raise changed(self._table.files.paths[int(files[positions[0]])])
            groups.append((positions, dialect, columns))
        return groups


def find_columns(names: Iterable[str], columns: list[str]) -> list[int | None]:
    """For each name its column, or else the only one that differs in just case and spaces."""
    exact = {column: at for at, column in enumerate(columns)}
    names, alike = list(names), dict[str, int | None]()
    if not exact.keys() >= set(names):
        for at, column in enumerate(map(_loosely, columns)):
            alike[column] = None if column in alike else at
    return [exact[name] if name in exact else alike.get(_loosely(name)) for name in names]


def _loosely(name: str) -> str:
    return " ".join(name.casefold().split())
