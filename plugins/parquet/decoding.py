"""Decodes row groups, a few MB at a time."""

import hashlib
from collections.abc import Generator, Iterator
from types import SimpleNamespace
from typing import Any

import numpy as np

from pipelines import DataError, Files

from .fetching import ChunksAhead
from .footers import Footer
from .plain_types import conformed

PIECE_BYTES = 4_000_000
# As stored. A larger row group is read through a buffer, which costs a copy.
WHOLE_GROUP_BYTES = 32_000_000
NO_BUFFER = 0
# As stored. Parsed, they take many times as much.
KEPT_FOOTER_BYTES = 2_000_000
# A footer does not show how long text is that repeats, so rows have to limit its pieces.
PIECE_ROWS_WITH_TEXT = 2048


class PieceDecoder:
    """Cuts the row groups into numbered pieces of a few MB, and decodes those."""

    def __init__(self, files: Files, footers: list[Footer], kinds: dict[str, Any]) -> None:
        self.files, self.kinds = files, kinds
        self.estimated_bytes = 0
        table = []
        for number, footer in enumerate(footers):
            size = sum(footer.sizes.get(name, 0) for name in kinds)
            self.estimated_bytes += size
            most = max(1, PIECE_BYTES * sum(footer.rows) // max(1, size))
            if kinds.keys() & footer.texts:
                most = min(most, PIECE_ROWS_WITH_TEXT)
            table += [
                (number, at, rows, min(most, rows)) for at, rows in enumerate(footer.rows) if rows
            ]
        numbers, groups, rows, piece_rows = np.array(table, np.int64).reshape(-1, 4).T
        counts = -(-rows // piece_rows)
        # For each piece: its file, its row group there, and the first piece of that group.
        self.numbers, self.groups = numbers.repeat(counts), groups.repeat(counts)
        self.firsts = (counts.cumsum() - counts).repeat(counts)
        within = (np.arange(counts.sum()) - self.firsts) * piece_rows.repeat(counts)
        self.starts = np.append((rows.cumsum() - rows).repeat(counts) + within, rows.sum())
        stored = [footers[n].stored_bytes(at, kinds) for n, at in zip(numbers, groups, strict=True)]
        is_whole = (np.array(stored) <= WHOLE_GROUP_BYTES) & (not files.is_remote)
        self._buffer_sizes = np.where(is_whole, NO_BUFFER, PIECE_BYTES // 4).repeat(counts)
        self._parsed_footers: dict[int, Any] = {}
        self.chunks = ChunksAhead(files, footers, list(kinds)) if files.is_remote else None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_parsed_footers": {}}

    @property
    def name(self) -> str:
        """For what is kept of it. The types depend on the other files too."""
        kinds = ascii([(name, str(kind)) for name, kind in self.kinds.items()])
        return f"arrow {hashlib.sha256(kinds.encode()).hexdigest()}"

    def pieces_of(self, rows: np.ndarray) -> np.ndarray:
        return self.starts.searchsorted(rows, "right") - 1

    def of_file(self, number: int) -> range:
        return range(*self.numbers.searchsorted([number, number + 1]).tolist())

    def of_group(self, piece: int) -> range:
        first = self.firsts.item(piece)
        return range(first, int(self.firsts.searchsorted(first, "right")))

    def decode(self, pieces: range, reads_on: bool = True) -> Generator[Any, None, None]:
        """The pieces of one row group. Its file is open until the generator ends or is closed.

        `reads_on` says that the next row groups will be decoded next.
        """
        import pyarrow as pa
        import pyarrow.parquet

        number, group = self.numbers.item(pieces[0]), self.groups.item(pieces[0])
        sizes = np.diff(self.starts[pieces.start : pieces.stop + 1]).tolist()
        place = f"{self.files.locations[number]}, row group {group}"
        if self.chunks and reads_on:
            self.chunks.fetch_from(number, group)
        elif self.chunks:
            self.chunks.fetch_only(number, group)
        try:
            with self.files.open(number) as opened:
                file = pyarrow.parquet.ParquetFile(
                    opened,
                    metadata=self._parsed_footers.get(number),
                    buffer_size=self._buffer_sizes.item(pieces[0]),
                    pre_buffer=False,
                )
                self._keep_footer(number, file.metadata)
                batches = file.iter_batches(sizes[0], [group], list(self.kinds))
                for size in sizes:
                    yield self._piece(batches, size, place)
                    self.files.require_unchanged(number)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"{place} cannot be read: {error}\nCopy the file again.") from error

    def _keep_footer(self, number: int, footer: Any) -> None:
        if number not in (known := self._parsed_footers):
            is_full = (
                sum(max(each.serialized_size, 10_000) for each in known.values())
                > KEPT_FOOTER_BYTES
            )
            self._parsed_footers = ({} if is_full else known) | {number: footer}

    def _piece(self, batches: Iterator[Any], size: int, place: str) -> Any:
        import pyarrow as pa

        parts = []
        while size > 0 and (batch := next(batches, None)) is not None:
            arrays = [self._column(batch, name, place) for name in self.kinds]
            parts.append(pa.RecordBatch.from_arrays(arrays, names=list(self.kinds)))
            size -= len(batch)
        if size:
            raise DataError(f"{place} has other rows than its footer says.\nCopy the file again.")
        return parts[0] if len(parts) == 1 else pa.concat_batches(parts)

    def _column(self, batch: Any, name: str, place: str) -> Any:
        import pyarrow as pa

        try:
            return conformed(batch[name], self.kinds[name])
        except pa.ArrowException as error:
            raise DataError(
                f'{place}, column "{name}" cannot be kept as it is: {error}\n'
                "Leave it out with source.columns."
            ) from None


def as_arrow(decoder: PieceDecoder, number: int) -> Iterator[Any]:
    import pyarrow as pa

    # A writer hands over each column's own memory, which `serialize` would copy.
    written: list[Any] = []
    sink = SimpleNamespace(write=written.append, closed=False)
    with pa.ipc.new_stream(sink, pa.schema(decoder.kinds)) as writer:
        for first in np.unique(decoder.firsts[decoder.of_file(number)]).tolist():
            for piece in decoder.decode(decoder.of_group(first)):
                writer.write_batch(piece)
                yield from written
                written.clear()
    yield from written


def group_as_arrow(decoder: PieceDecoder, firsts: np.ndarray, group: int) -> Iterator[Any]:
    """`firsts` has the first piece of each row group."""
    for piece in decoder.decode(decoder.of_group(firsts.item(group)), reads_on=False):
        yield piece.serialize()
