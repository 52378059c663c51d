"""Pieces of remote files, of which only the row groups that are being read lie decoded on disk."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .decoding import PieceDecoder, group_as_arrow


class StreamedPieces:
    def __init__(self, decoder: PieceDecoder) -> None:
        import pyarrow

        self.decoder = decoder
        firsts, counts = np.unique(decoder.firsts, return_counts=True)
        self._groups = decoder.files.decoded_groups(
            decoder.name,
            decoder.numbers[firsts],
            counts,
            partial(group_as_arrow, decoder, firsts),
            partial(_record_batch, pyarrow.schema(decoder.kinds)),
        )

    def for_a_batch(self, pieces: np.ndarray) -> Callable[[int], Any]:
        """A function from the number of one of these pieces to its rows."""
        return self._groups.get(pieces).__getitem__

    def ranges(self, pieces: np.ndarray) -> list[np.ndarray]:
        """The files, starts and stops of the chunks that these pieces are decoded from."""
        assert self.decoder.chunks
        firsts = np.unique(self.decoder.firsts[pieces])
        return self.decoder.chunks.of_groups(
            self.decoder.numbers[firsts], self.decoder.groups[firsts]
        )

    def release_files(self) -> None:
        self._groups.release_files()


def _record_batch(schema: Any, data: np.ndarray) -> Any:
    import pyarrow

    return pyarrow.ipc.read_record_batch(pyarrow.py_buffer(data), schema)
