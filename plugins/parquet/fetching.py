"""Has the chosen columns of remote files fetched ahead of their decoding, and no others."""

import numpy as np

from pipelines import Files

from .footers import Footer

BYTES_AHEAD = 32 << 20


class ChunksAhead:
    def __init__(self, files: Files, footers: list[Footer], columns: list[str]) -> None:
        self._files, self._columns = files, len(columns)
        self._firsts = np.cumsum([0, *(len(footer.rows) for footer in footers)])
        """The number of each file's first row group among all."""
        table = [
            (self._firsts[number] + group, number, *footer.chunks[name][group])
            for number, footer in enumerate(footers)
            for group, rows in enumerate(footer.rows)
            for name in (columns if rows else ())
        ]
        self._groups, *self._ranges = np.array(table, np.int64).reshape(-1, 4).T
        _, starts, stops = self._ranges
        self._ends = np.cumsum(stops - starts)
        self._footers = np.array([(at, *footer.place) for at, footer in enumerate(footers)]).T
        self._fetched = range(0)

    def of_groups(self, numbers: np.ndarray, groups: np.ndarray) -> list[np.ndarray]:
        """The files, starts and stops of their chunks and footers. No row group may be empty."""
        firsts = self._groups.searchsorted(self._firsts[numbers] + groups)
        return self._with_footers((firsts[:, None] + np.arange(self._columns)).ravel())

    def _with_footers(self, chunks: np.ndarray) -> list[np.ndarray]:
        footers = self._footers[:, np.unique(self._ranges[0][chunks])]
        return [
            np.append(each[chunks], more) for each, more in zip(self._ranges, footers, strict=True)
        ]

    def fetch_only(self, number: int, group: int) -> None:
        self._files.prefetch(*self.of_groups(np.array([number]), np.array([group])))

    def fetch_from(self, number: int, group: int) -> None:
        """This row group and the next ones, unless they are on their way."""
        own = self._firsts[number] + group
        first, stop = self._groups.searchsorted([own, own + 1]).tolist()
        if first == stop:
            return
        near, far = self._ends.searchsorted(
            self._ends[stop - 1] + [BYTES_AHEAD // 2, BYTES_AHEAD], "right"
        ).tolist()
        if first not in self._fetched or near - 1 not in self._fetched:
            self._fetched = range(first, far)
            self._files.prefetch(*self._with_footers(np.arange(first, far)))
