"""Samples that are runs of consecutive rows. None reaches from one file into the next."""

from typing import TypeAlias

import numpy as np

from pipelines.core.errors import ConfigError, counted
from pipelines.core.progress import notice
from pipelines.core.protocols import Column, Indices
from pipelines.storage.versions import Paths

Names: TypeAlias = list[str] | Paths


class Windows:
    """Of `length` rows, one every `stride` rows from the first of each file."""

    def __init__(self, rows: Indices, length: int, stride: int) -> None:
        self._rows, self.length, self.stride = rows, length, stride
        self.counts: Indices = np.maximum((rows - length) // stride + 1, 0)
        """For each file."""

    @classmethod
    def of(
        cls, rows: Indices, length: int | None, stride: int | None, names: Names, noun: str = "row"
    ) -> "Windows | None":
        """For a source's options `window` and `stride`. It tells of the rows that go unused."""
        if length is None:
            if stride is not None:
                raise ConfigError("source.stride is set, but source.window is not.\nSet both.")
            return None
        if min(length, 1 if stride is None else stride) < 1:
            raise ConfigError("source.window and source.stride count rows.\nGive at least 1.")
        if length > int(rows.max()):
            raise ConfigError(
                f"source.window is {length:,}, but the longest file, {names[int(rows.argmax())]}, "
                f"has {counted(int(rows.max()), noun)}.\n"
                "Lower it. Windows run along the first axis."
            )
        windows = cls(rows, length, min(stride or length, int(rows.max())))
        windows._tell_of_unused_rows(names, noun)
        return windows

    def _tell_of_unused_rows(self, names: Names, noun: str) -> None:
        short = np.flatnonzero((self.counts == 0) & (self._rows > 0))
        if len(short):
            notice(
                f"source.window={self.length} leaves out {counted(len(short), 'file')} with fewer "
                f"{noun}s. The first: {names[int(short[0])]}, with {self._rows[short[0]]:,}."
            )
        if left := self.left_over - int(self._rows[short].sum()):
            notice(
                f"No window covers {counted(left, noun)} at the ends of files, under "
                f"source.window={self.length} and source.stride={self.stride}."
            )

    @property
    def left_over(self) -> int:
        """The rows after each file's last window. Those between windows are left on purpose."""
        reach = (self.counts - 1) * self.stride + max(self.length, self.stride)
        return int(np.maximum(self._rows - reach * (self.counts > 0), 0).sum())

    @property
    def overlap(self) -> bool:
        return self.stride < self.length and bool((self.counts > 1).any())

    def fingerprint(self) -> str:
        return f"window={self.length} stride={self.stride}"

    def place_of(self, number: int) -> str:
        """Of a file's window with that number."""
        return f"rows {number * self.stride} to {number * self.stride + self.length - 1}"

    def rows_of(self, files: Indices, numbers: Indices) -> tuple[Indices, Indices]:
        """The file and the row of all that these windows hold, one window after another."""
        rows = numbers[:, None] * self.stride + np.arange(self.length)
        return np.repeat(files, self.length), rows.ravel()

    def folded(self, rows: Column) -> Column:
        """A value for each window, from those for `rows_of`."""
        if isinstance(rows, np.ndarray) and rows.dtype.kind not in "OSU":
            return rows.reshape(len(rows) // self.length, self.length, *rows.shape[1:])
        values = rows.tolist() if isinstance(rows, np.ndarray) else rows
        return [_joined(values[at : at + self.length]) for at in range(0, len(rows), self.length)]

    def within(self, span: tuple[float, float]) -> range:
        """The samples that lie wholly in that part, from 0 to 1, of all files' rows."""
        starts = np.cumsum(self._rows) - self._rows
        first, stop = (round(edge * int(self._rows.sum())) - starts for edge in span)
        begun_before = np.clip(-(-first // self.stride), 0, self.counts)
        ended_before = np.clip((stop - self.length) // self.stride + 1, 0, self.counts)
        return range(int(begun_before.sum()), int(ended_before.sum()))


def _joined(rows: list[object]) -> object:
    shapes = {getattr(row, "shape", None) for row in rows}
    is_regular = len(shapes) == 1 and None not in shapes and not isinstance(rows[0], str | bytes)
    return np.array(rows) if is_regular else rows
