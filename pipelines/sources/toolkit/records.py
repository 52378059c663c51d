"""Samples that are spans of bytes, found by a plugin's scan."""

import json
from collections.abc import Callable, Iterable
from typing import IO, Any

import numpy as np

from pipelines.core.protocols import Indices, Sample
from pipelines.sources.numbering import Numbering
from pipelines.sources.toolkit.parsing import Parsed
from pipelines.storage.cache.indexes import Index
from pipelines.storage.file_set import Files


class Entries:
    """JSON values by number, in an index: first their text, then where each ends."""

    def __init__(self, index: Index) -> None:
        self._index, self.numbering = index, Numbering(np.array(index.facts))

    @staticmethod
    def write(out: IO[bytes], files: Iterable[list[bytes]], tick: Callable[[], Any]) -> list[int]:
        lengths = [np.zeros(1, np.int64)]
        for entries in files:
            out.writelines(entries)
            lengths.append(np.array([len(entry) for entry in entries], np.int64))
            tick()
        out.write(bytes(-out.tell() % 8))
        out.write(np.cumsum(np.concatenate(lengths)).data)
        return [len(each) for each in lengths[1:]]

    def at(self, numbers: Indices) -> list[Any]:
        values = self._index.values
        text, edges = values.view(np.uint8).data, values[-self.numbering.size - 1 :]
        spans = zip(edges[numbers].tolist(), edges[numbers + 1].tolist(), strict=True)
        return list(json.loads(b"[" + b",".join(text[a:b] for a, b in spans) + b"]"))


class Records(Parsed):
    def __init__(
        self,
        files: Files,
        readable: Files,
        entries: Entries,
        parse: Callable[[bytes, Any], Sample],
        facts: dict[str, Any],
    ) -> None:
        super().__init__(files, readable, entries.numbering, parse, facts)
        self._entries = entries

    def _spans(self, indices: Indices) -> tuple[Indices, list[Any]]:
        entries = self._entries.at(indices)
        spans = np.array([entry[:2] for entry in entries], np.int64).reshape(-1, 2)
        return spans, [entry[2] for entry in entries]

    def _sample(self, data: bytes, note: Any) -> Sample:
        return self.parse(data, note)

    def locate(self, index: int) -> str:
        files, records = self._numbering.locate(np.array([index]))
        return f"{self._files.paths[files[0]]}, record {records[0]}"
