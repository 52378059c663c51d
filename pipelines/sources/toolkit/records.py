"""Samples that are spans of bytes, found by a plugin's scan."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core.protocols import Indices, Sample
from pipelines.sources.toolkit.parsing import Parsed, Spans
from pipelines.sources.toolkit.scans import ScannedValues
from pipelines.storage.file_set import FileSet


class Records(Parsed):
    def __init__(
        self,
        files: FileSet,
        readable: FileSet,
        entries: ScannedValues,
        parse: Callable[[bytes, Any], Sample],
        facts: dict[str, Any],
    ) -> None:
        super().__init__(files, readable, entries.numbering, parse, facts)
        self._entries = entries

    def _spans(self, indices: Indices) -> Spans:
        entries = self._entries.at(indices)
        starts, stops = np.array([entry[:2] for entry in entries], np.int64).reshape(-1, 2).T
        return Spans(starts, stops, [entry[2] for entry in entries])

    def _sample(self, data: bytes, note: Any) -> Sample:
        sample: Sample = self.function(data, note)
        return sample

    def release_files(self) -> None:
        super().release_files()
        self._entries.release_files()

    def locate(self, index: int) -> str:
        number, record = self._numbering.locate_one(index)
        return f"{self._files.paths[number]}, record {record}"
