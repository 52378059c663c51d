"""Gathers rows of one length from many files into one new array."""

import os

import numpy as np

from pipelines.core import buffers
from pipelines.core.protocols import Array, Indices
from pipelines.storage.file_set import Files, joined_spans, unreadable
from pipelines.storage.local.mappings import MappedTable, Mappings

_LONGEST_MAPPED_ROW = 2**30


class RowReader:
    def __init__(self, files: Files, scattered: bool = False) -> None:
        self._files = files
        self._mappings = Mappings(files, scattered)

    def table(self, offsets: Indices, counts: Indices, length: int) -> MappedTable | None:
        """A shortcut for files whose rows all have one length."""
        fits = 0 < length < _LONGEST_MAPPED_ROW
        return MappedTable(self._mappings, offsets, counts, length) if fits else None

    def announce(self, numbers: Indices, starts: Indices, stops: Indices) -> None:
        """Has the system start fetching these spans, without waiting for them."""
        self._files.announce(self._mappings.announce(joined_spans(numbers, starts, stops)))

    def gather(self, numbers: Indices, offsets: Indices, length: int) -> Array:
        """A row of `length` bytes for each file number and offset."""
        if 0 < length < _LONGEST_MAPPED_ROW and len(numbers):
            rows, unfilled = self._mappings.gather(numbers, offsets, length)
        else:
            rows = buffers.empty((len(numbers), length), np.uint8)
            unfilled = np.arange(len(numbers))
        if len(unfilled) and length:
            unfilled = unfilled[np.argsort(numbers[unfilled], kind="stable")]
            wanted = np.stack([numbers[unfilled], offsets[unfilled], unfilled * length], axis=1)
            self._fill(rows.reshape(-1).data, wanted.tolist(), length)
        return rows

    def read(self, number: int, offset: int, length: int) -> Array:
        """One row, without mapping its file."""
        row = buffers.empty((length,), np.uint8)
        self._fill(row.data, [[number, offset, 0]], length)
        return row

    def _fill(self, out: memoryview, wanted: list[list[int]], length: int) -> None:
        """`wanted` has each row's file number, offset and place in `out`, sorted by file."""
        opened = descriptor = -1
        try:
            for number, offset, place in wanted:
                if number != opened:
                    if descriptor >= 0:
                        os.close(descriptor)
                    descriptor = -1
                    opened, descriptor = number, self._files.open(number)
                done = 0
                while done < length:
                    more = os.preadv(
                        descriptor, [out[place + done : place + length]], offset + done
                    )
                    if not more:
                        raise self._files.changed(number)
                    done += more
        except OSError as error:
            raise unreadable(self._files.paths[opened], error) from error
        finally:
            if descriptor >= 0:
                os.close(descriptor)
