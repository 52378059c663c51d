"""Samples that are the rows of files, which a plugin reads with a library of its own."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core.protocols import Columns, Indices
from pipelines.sources.toolkit.plugin_source import PluginSource


class Rows(PluginSource):
    function: Callable[[Indices, Indices], Any]

    def read(self, indices: Indices) -> Columns:
        columns: Columns = self.function(*self._numbering.locate(np.asarray(indices, np.int64)))
        return columns

    def locate(self, index: int) -> str:
        number, row = self._numbering.locate_one(index)
        return f"{self._files.paths[number]}, row {row}"
