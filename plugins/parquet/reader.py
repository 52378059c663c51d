"""Makes the columns of a batch from the pieces that hold its rows."""

from typing import Any

import numpy as np

from pipelines import DataError

from .fields import ParquetField, Unfit
from .keeping import KeptPieces
from .streaming import StreamedPieces


class ParquetReader:
    """`keys` has each partition key's value for each file."""

    work = "light"

    def __init__(
        self,
        counts: list[int],
        pieces: KeptPieces | StreamedPieces,
        keys: dict[str, Any],
        fields: list[ParquetField],
        new_names: dict[str, str],
    ) -> None:
        self.pieces, self.keys, self.fields = pieces, keys, fields
        self.new_names = new_names
        self.of_files = [field.name for field in fields if field.holds_files]
        self.file_starts = np.cumsum([0, *counts])

    def __call__(self, numbers: np.ndarray, rows: np.ndarray) -> dict[str, Any]:
        arrays = {name: values.take(numbers) for name, values in self.keys.items()}
        if self.pieces.decoder.kinds:
            arrays |= self._joined(self._runs(self.file_starts[numbers] + rows))
        columns = {}
        for field in self.fields:
            try:
                columns[self.new_names[field.name]] = field.values(arrays[field.name])
            except Unfit:
                self._name_the_row(field, arrays[field.name], numbers, rows)
                raise
        return columns

    def release_files(self) -> None:
        self.pieces.release_files()

    def _joined(self, runs: list[Any]) -> dict[str, Any]:
        """Columns of files stay in their runs, since joining those would copy all their bytes."""
        import pyarrow

        if not self.of_files:
            batch = pyarrow.concat_batches(runs)
            return dict(zip(self.pieces.decoder.kinds, batch.columns, strict=True))
        table = pyarrow.Table.from_batches(runs)
        return {
            name: column if name in self.of_files else column.combine_chunks()
            for name, column in zip(self.pieces.decoder.kinds, table.columns, strict=True)
        }

    def _runs(self, indices: np.ndarray) -> list[Any]:
        piece_starts = self.pieces.decoder.starts
        pieces = self.pieces.decoder.pieces_of(indices)
        get = self.pieces.for_a_batch(pieces)
        # A slice for each run of rows costs far less than a `take` for each piece.
        is_edge = np.ones(len(indices) + 1, bool)
        is_edge[1:-1] = (indices[1:] != indices[:-1] + 1) | (pieces[1:] != pieces[:-1])
        (edges,) = is_edge.nonzero()
        firsts, lengths = edges[:-1], edges[1:] - edges[:-1]
        pieces = pieces[firsts]
        starts = indices[firsts] - piece_starts[pieces]
        runs = zip(pieces.tolist(), starts.tolist(), lengths.tolist(), strict=True)
        return [get(at).slice(start, size) for at, start, size in runs]

    def _name_the_row(
        self, field: ParquetField, array: Any, numbers: np.ndarray, rows: np.ndarray
    ) -> None:
        for at, (number, row) in enumerate(zip(numbers, rows, strict=True)):
            try:
                field.values(array.slice(at, 1))
            except Unfit as cause:
                place = self.pieces.decoder.files.locations[number]
                raise DataError(f'{place}, row {row}, column "{field.name}": {cause}') from None


class RowGroupReader(ParquetReader):
    """Names the bytes of its rows, so that they are fetched by the plan."""

    skips_columns = True
    pieces: StreamedPieces

    def ranges(self, numbers: np.ndarray, rows: np.ndarray) -> list[np.ndarray]:
        return self.pieces.ranges(self.pieces.decoder.pieces_of(self.file_starts[numbers] + rows))
