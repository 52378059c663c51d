"""Gathers rows of one length from many files into one new array."""

import os
from itertools import groupby

import numpy as np

from pipelines import buffers
from pipelines.protocols import Array, Indices
from pipelines.storage.files import Files, joined_spans, unreadable
from pipelines.storage.mappings import Mappings

_LONGEST_MAPPED_ROW = 2**30


class RowReader:
    def __init__(self, files: Files, scattered: bool = False) -> None:
        self._files = files
        self._mappings = Mappings(files, scattered)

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
        row = buffers.empty((length,), np.uint8)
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
