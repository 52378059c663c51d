"""A file of numbered records that any number of processes fill and read without a lock.

The file starts with a slot for each number: offset, length and checksum. Records are appended
after the slots, and a slot is written only once its record is. Whatever a kill, a power cut or
a race leaves half written fails its checksum, and counts as absent. That includes a record that
another machine has written over, as appending to a network drive may.
"""

import os
import shutil
import time
from pathlib import Path
from typing import Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pipelines.core.protocols import Array, Indices
from pipelines.storage.store import refuse_if_out_of_descriptors
from pipelines.system.address_space import map_file, will_need_part
from pipelines.system.descriptors import write_at

SLOT_BYTES = 24
KEPT_FREE_BYTES = 2 * 10**9
_SETTLING_SECONDS = 1.0


class Full(Exception):
    """No more records may be added. The text says why."""


class RecordFile:
    def __init__(self, path: Path, count: int, max_bytes: int) -> None:
        self.path, self._count, self._max_bytes = path, count, max_bytes
        self._slots_end = count * SLOT_BYTES
        self._mapped: tuple[tuple[int, int], Array] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return RecordFile, (self.path, self._count, self._max_bytes)

    def get(self, numbers: Indices) -> list[Array | None]:
        """The records that are there and intact. Do not write to them."""
        memory, is_being_filled = self._memory()
        if memory is None:
            return [None] * len(numbers)
        slots = self._slots(memory)[numbers].tolist()
        records: list[Array | None] = []
        for number, (offset, length, checksum) in zip(numbers.tolist(), slots, strict=True):
            record = memory[offset : offset + length]
            whole = length and len(record) == length
            if whole and is_being_filled:  # a view could be written over after its check
                record = record.copy()
            records.append(record if whole and _checksum(number, record) == checksum else None)
        return records

    def has(self, numbers: Indices) -> Array:
        """Whether each has a record, which is not checked."""
        memory, _ = self._memory()
        if memory is None:
            return np.zeros(len(numbers), bool)
        has: Array = self._slots(memory)[numbers, 1] > 0
        return has

    def prefetch(self, numbers: Indices) -> None:
        """Has the system start fetching these records, side by side."""
        memory, _ = self._memory()
        if memory is not None:
            for offset, length, _ in self._slots(memory)[numbers].tolist():
                will_need_part(memory, offset, length)

    def _slots(self, memory: Array) -> Array:
        return memory[: self._slots_end].view(np.uint64).reshape(-1, 3)

    def release_files(self) -> None:
        self._mapped = None

    def put(self, numbers: Indices, records: list[Array]) -> None:
        """Each record's length is a multiple of 8."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            with open(self.path, "ab", 0) as tail, open(self.path, "r+b", 0) as slots:
                self._make_room(slots.fileno(), sum(map(len, records)))
                data = np.concatenate(records)
                if tail.write(data.data) != len(data):
                    raise Full("the disk is full")
                lengths = np.array([len(record) for record in records], np.uint64)
                offsets = tail.tell() - len(data) + np.cumsum(lengths) - lengths
                sums = np.array(list(map(_checksum, numbers.tolist(), records)), np.uint64)
                table = np.column_stack([offsets, lengths, sums])
                firsts = np.flatnonzero(np.diff(numbers, prepend=-2) != 1)
                for first, run in zip(firsts, np.split(table, firsts[1:]), strict=True):
                    write_at(slots.fileno(), run.tobytes(), int(numbers[first]) * SLOT_BYTES)
        except OSError as error:
            refuse_if_out_of_descriptors(error)
            raise Full(f"{self.path.parent} cannot be written ({error.strerror})") from None

    def _make_room(self, descriptor: int, needed: int) -> None:
        size = os.fstat(descriptor).st_size
        if max(size, self._slots_end) + needed > self._max_bytes:
            raise Full(f"it has reached max_gb={self._max_bytes / 1e9:g}")
        if shutil.disk_usage(self.path).free - needed < KEPT_FREE_BYTES:
            raise Full(f"its disk has less than {KEPT_FREE_BYTES / 1e9:g} GB free")
        if size <= self._slots_end:
            # A write, unlike a truncation, cannot cut off what another process has just added.
            write_at(descriptor, bytes(8), self._slots_end)

    def _memory(self) -> tuple[Array | None, bool]:
        """The whole file, mapped again if it has changed, and whether writers may be at work."""
        mapped = self._mapped
        try:
            status = os.stat(self.path)
            if mapped and mapped[0] == (status.st_ino, status.st_size):
                return mapped[1], abs(time.time() - status.st_mtime) < _SETTLING_SECONDS
            with open(self.path, "rb") as file:
                status = os.fstat(file.fileno())
                if status.st_size <= self._slots_end:
                    return None, True
                memory = map_file(file.fileno(), status.st_size, writable=False)
        except (OSError, ValueError, MemoryError):
            return None, True
        self._mapped = (status.st_ino, status.st_size), memory
        return memory, True


def _checksum(number: int, record: Array) -> int:
    # It runs at the speed of memory, where a CRC would take as long as the rest of a hit.
    return xxh3_64_intdigest(record.data, number)
