"""Samples that are the rows of files, which a plugin reads with a library of its own."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Columns, Indices, optional
from pipelines.sources.toolkit.plugin_source import PluginSource
from pipelines.storage.remote.wanted import listener


class Rows(PluginSource):
    function: Callable[[Indices, Indices], Any]

    def read(self, indices: Indices) -> Columns:
        return self._read_with(self.function, np.asarray(indices, np.int64))

    def read_narrowed(self, indices: Indices, fields: list[str]) -> Columns:
        own = optional(self.function, "read_narrowed")
        return self._read_with(partial(own, fields=fields) if own else self.function, indices)

    def _read_with(self, read: Callable[[Indices, Indices], Columns], indices: Indices) -> Columns:
        return read(*self._rows_of(indices))

    def read_ahead(self, indices: Indices) -> None:
        if ranges_of := optional(self.function, "ranges"):
            ranges = [np.asarray(each, np.int64) for each in ranges_of(*self._rows_of(indices))]
            if len(ranges) != 3:
                raise ConfigError("`ranges` must return three arrays: files, starts and stops.")
            self._files.reader.prefetch(*np.broadcast_arrays(*ranges))
            if getattr(self.function, "skips_columns", False) and (wanted := listener()):
                wanted.read_in_part.add(self._files.reader)

    def _rows_of(self, indices: Indices) -> tuple[Indices, Indices]:
        return self._numbering.locate(indices)

    def locate(self, index: int) -> str:
        number, row = self._numbering.locate_one(index)
        return f"{self._files.paths[number]}, row {row}"
