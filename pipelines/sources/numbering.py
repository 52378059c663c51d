"""Numbers the samples of several files one after another."""

import numpy as np

from pipelines.core.protocols import Indices

_MOST_STRETCHES = 1 << 18


class Numbering:
    def __init__(self, file_sizes: Indices) -> None:
        self.file_sizes = np.ascontiguousarray(file_sizes)
        self._ends = np.cumsum(self.file_sizes)
        self._starts = self._ends - self.file_sizes
        self.size = int(self._ends[-1])
        shortest = int(self.file_sizes.min())
        equal = shortest == self.file_sizes.max()
        self._common_size = shortest if equal else 0
        # A stretch of samples that is no longer than any file lies in at most two.
        self._stretch_bits = shortest.bit_length() - 1
        self._file_of_stretch: Indices | None = None
        if shortest and not equal and self.size >> self._stretch_bits < _MOST_STRETCHES:
            firsts = np.arange(0, self.size, 1 << self._stretch_bits)
            self._file_of_stretch = self._ends.searchsorted(firsts, side="right")

    def locate(self, indices: Indices) -> tuple[Indices, Indices]:
        """The file and the row within it of each sample."""
        if len(indices) and indices.view(np.uint64).max() >= self.size:  # catches negatives too
            raise IndexError(f"A sample number lies outside 0 to {self.size - 1}.")
        if self._common_size == self.size:  # one file
            return np.zeros(len(indices), np.int64), indices.copy()
        if self._common_size:
            files = indices // self._common_size
        elif self._file_of_stretch is not None:  # several times as fast as a search
            files = self._file_of_stretch.take(indices >> self._stretch_bits)
            files += indices >= self._ends.take(files)
        else:
            files = self._ends.searchsorted(indices, side="right")
        return files, indices - self._starts.take(files)

    def locate_one(self, index: int) -> tuple[int, int]:
        files, rows = self.locate(np.array([index], np.int64))
        return int(files[0]), int(rows[0])
