"""Gathers rows of one length from many files into one new array."""

import os
from itertools import groupby

import numpy as np

from pipelines.protocols import Array, Indices
from pipelines.storage.files import Files, unreadable
from pipelines.storage.mappings import Mappings

# From here on a system call costs little beside the copy, and it releases the GIL.
LONG_ROW_BYTES = 32 * 1024


class RowReader:
    def __init__(self, files: Files) -> None:
        self._files = files
        self._mappings = Mappings(files)

    def gather(self, numbers: Indices, offsets: Indices, length: int) -> Array:
        """A row of `length` bytes for each file number and offset."""
        if 0 < length < LONG_ROW_BYTES and len(numbers):
            rows, unfilled = self._mappings.gather(numbers, offsets, length)
        else:
            rows, unfilled = np.empty((len(numbers), length), np.uint8), np.arange(len(numbers))
        if len(unfilled) and length:
            unfilled = unfilled[np.argsort(numbers[unfilled], kind="stable")]
            wanted = np.stack([numbers[unfilled], offsets[unfilled], unfilled], axis=1).tolist()
            for number, group in groupby(wanted, key=lambda row: row[0]):
                descriptor = self._files.open(number)
                try:
                    for _, offset, row in group:
                        self._fill(rows[row], number, descriptor, offset)
                finally:
                    os.close(descriptor)
        return rows

    def read(self, number: int, offset: int, length: int) -> Array:
        """One row, without mapping its file."""
        row = np.empty(length, np.uint8)
        descriptor = self._files.open(number)
        try:
            self._fill(row, number, descriptor, offset)
        finally:
            os.close(descriptor)
        return row

    def _fill(self, row: Array, number: int, descriptor: int, offset: int) -> None:
        while len(row):
            try:
                filled = os.preadv(descriptor, [row.data], offset)
            except OSError as error:
                raise unreadable(self._files.paths[number], error) from None
            if not filled:
                raise self._files.changed(number)
            row, offset = row[filled:], offset + filled
