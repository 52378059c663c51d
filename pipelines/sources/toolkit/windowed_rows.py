"""Samples that are windows over the rows of files, which a plugin reads as it does single rows."""

from collections.abc import Callable
from numbers import Integral
from typing import Any

from pipelines.core.protocols import Columns, Indices
from pipelines.sources.numbering import Numbering
from pipelines.sources.toolkit.rows import Rows
from pipelines.sources.windows import Windows
from pipelines.storage.file_set import FileSet


class WindowedRows(Rows):
    def __init__(
        self, files: FileSet, windows: Windows, facts: dict[str, Any], function: Callable[..., Any]
    ) -> None:
        super().__init__(files, Numbering(windows.counts), facts, function)
        self.windows = windows
        if isinstance(self.fixed_sample_bytes, Integral):  # the plugin has given a row's
            self.fixed_sample_bytes = int(self.fixed_sample_bytes) * windows.length

    def _read_with(self, read: Callable[[Indices, Indices], Columns], indices: Indices) -> Columns:
        rows = read(*self._rows_of(indices))
        return {name: self.windows.folded(column) for name, column in rows.items()}

    def _rows_of(self, indices: Indices) -> tuple[Indices, Indices]:
        return self.windows.rows_of(*self._numbering.locate(indices))

    def locate(self, index: int) -> str:
        number, window = self._numbering.locate_one(index)
        return f"{self._files.paths[number]}, {self.windows.place_of(window)}"

    def fingerprint(self) -> str:
        return f"{super().fingerprint()} {self.windows.fingerprint()}"
