"""Maps the pieces of the cache that short rows come from, and copies rows out in one NumPy call.

To ask the fetcher for each row would take ten times as long.
"""

import os
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from pipelines.core.protocols import Array, Indices
from pipelines.fetcher.objects import InFile
from pipelines.storage.local.mappings import Window
from pipelines.system.address_space import map_file

SHORTEST_PIECE = 64 << 10
_MOST_PIECES = 4096
# A mapped file keeps its room on the disk after it has been evicted.
_IDLE_SECONDS = 0.5

Pieces = dict[tuple[int, int], InFile]
"""By the number of their file and their start in it."""


class _PieceTable(NamedTuple):
    """Sorted by start. Places count on from file to file. It is replaced, never changed."""

    starts: Indices
    stops: Indices
    addresses: Indices
    last_used: Array
    memories: Array
    """They keep the addresses valid."""


class PieceMappings:
    def __init__(self, sizes: Indices) -> None:
        self._file_starts = np.cumsum(sizes) - sizes
        nowhere = np.full(1, -1)
        self._table = _PieceTable(
            nowhere, nowhere, nowhere, np.full(1, np.inf), np.empty(1, object)
        )
        self._locks: dict[int, threading.Lock] = {}
        """Of each process, as one that is forked may be held."""

    def fill(
        self,
        out: Array,
        numbers: Indices,
        offsets: Indices,
        at_hand: Callable[[Indices, Indices], Pieces],
    ) -> Indices:
        """Fills the rows of `out` that lie in a piece `at_hand`, and gives the others."""
        table = self._table
        if not len(lacking := self._copy_to(out, np.arange(len(out)), numbers, offsets)):
            return lacking
        with self._locks.setdefault(os.getpid(), threading.Lock()):
            if self._table is not table:  # another thread has needed the same
                lacking = self._copy_to(out, lacking, numbers, offsets)
            if len(lacking):
                self._add(at_hand(numbers[lacking], offsets[lacking]))
        return self._copy_to(out, lacking, numbers, offsets)

    def _copy_to(self, out: Array, wanted: Indices, numbers: Indices, offsets: Indices) -> Indices:
        table, length = self._table, out.shape[1]
        places = self._file_starts[numbers[wanted]] + offsets[wanted]
        pieces = table.starts.searchsorted(places, "right") - 1
        is_mapped = places + length <= table.stops[pieces]
        if len(pieces := pieces[is_mapped]):
            table.last_used[pieces] = time.monotonic()
            addresses = table.addresses[pieces] + places[is_mapped] - table.starts[pieces]
            window = Window(addresses, addresses.item(addresses.argmax()), length)
            out[wanted[is_mapped]] = window.copy(addresses - window.low)
        lacking: Indices = wanted[~is_mapped]
        return lacking

    def _add(self, pieces: Pieces) -> None:
        now, starts, memories = time.monotonic(), [], []
        stop_of = dict(zip(self._table.starts.tolist(), self._table.stops.tolist(), strict=True))
        for (number, start), piece in pieces.items():
            place = self._file_starts.item(number) + start
            if stop_of.get(place) == place + piece.length:
                continue
            with suppress(OSError, MemoryError), open(piece.path, "rb", buffering=0) as file:
                if file.seek(0, 2) == piece.length:
                    memories.append(map_file(file.fileno(), piece.length, writable=False))
                    starts.append(place)
        if not starts or len(starts) >= _MOST_PIECES:
            return
        held = np.empty(len(starts), object)
        for at, memory in enumerate(memories):
            held[at] = memory
        stops = np.add(starts, list(map(len, memories)))
        addresses = np.array([memory.ctypes.data for memory in memories])
        new = _PieceTable(np.array(starts), stops, addresses, np.full(len(starts), now), held)
        old = self._table
        is_other = (old.starts[:, None] != new.starts).all(axis=1)
        kept = np.flatnonzero((old.last_used > now - _IDLE_SECONDS) & is_other)
        kept = kept[: _MOST_PIECES - len(starts)]
        joined = [
            np.concatenate([column[kept], more]) for column, more in zip(old, new, strict=True)
        ]
        order = np.argsort(joined[0], kind="stable")
        self._table = _PieceTable(*(column[order] for column in joined))
