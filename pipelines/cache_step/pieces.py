"""Stores a long sample row by row, so that a row of it costs no more than any other.

A sample's first record has its other fields. Then comes one for each row, with the packed fields
in the narrowest type that holds them.
"""

from collections import OrderedDict
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.cache_step.sample_codec import decode, encode
from pipelines.core.columns import copied
from pipelines.core.protocols import Array, Sample
from pipelines.storage.cache.record_file import RecordFile

_RECORDS_AT_A_TIME = 1024
# A transform may keep the whole text beside its ids, and each row would decode that again.
_WORTH_KEEPING_BYTES, _MOST_KEPT_BYTES = 1 << 16, 1 << 28


class PieceFile:
    def __init__(self, records: RecordFile, fields: list[str], width: int) -> None:
        self.records, self._fields, self._width = records, fields, width
        self._kept: OrderedDict[int, tuple[int, Sample]] = OrderedDict()

    def __reduce__(self) -> tuple[Any, ...]:
        return PieceFile, (self.records, self._fields, self._width)

    def get(self, first: int, start: int) -> Sample | None:
        """The sample whose records begin at `first`, with the piece that begins at `start`."""
        (piece,) = self.records.get(np.array([first + 1 + start // self._width]))
        if piece is None or (others := self._others(first)) is None:
            return None
        return others | {
            name: values.astype(others[name].dtype).view(type(others[name]))
            for name, values in decode(piece).items()
        }

    def put(self, first: int, sample: Sample) -> None:
        """The packed fields are arrays of one length."""
        others = sample | {name: sample[name][:0] for name in self._fields}
        self.records.put(np.array([first]), [_record(others)])
        packed = {name: _narrowed(np.asarray(sample[name])) for name in self._fields}
        starts = range(0, len(sample[self._fields[0]]), self._width)
        for at in range(0, len(starts), _RECORDS_AT_A_TIME):
            records = [
                _record({name: each[start : start + self._width] for name, each in packed.items()})
                for start in starts[at : at + _RECORDS_AT_A_TIME]
            ]
            self.records.put(first + 1 + at + np.arange(len(records)), records)

    def _others(self, first: int) -> Sample | None:
        if kept := self._kept.get(first):
            sample: Sample = copied(kept[1])
            return sample
        (record,) = self.records.get(np.array([first]))
        if record is not None and len(record) >= _WORTH_KEEPING_BYTES:
            with suppress(KeyError):  # another thread has made room
                while sum(size for size, _ in list(self._kept.values())) > _MOST_KEPT_BYTES:
                    self._kept.popitem(last=False)
            self._kept[first] = len(record), decode(record)
        return None if record is None else decode(record)


def _record(sample: Sample) -> Array:
    return np.frombuffer(encode(sample), np.uint8)


def _narrowed(values: Array) -> Array:
    if values.dtype.kind not in "iu" or not values.size:
        return values
    narrowest = np.result_type(*map(np.min_scalar_type, (values.min(), values.max())))
    return values.astype(narrowest) if narrowest.kind in "iu" else values
