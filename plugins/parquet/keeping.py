"""Keeps decoded pieces, in memory or in a mapped copy."""

import os
import threading
import warnings
from collections import OrderedDict, deque
from collections.abc import Generator, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from pipelines import DataError

from .decoding import PieceDecoder, as_arrow
from .doubts import large_copy

# An order that goes back to dropped pieces so often within so many batches is no sequence.
RETURNS, WITHIN_BATCHES = 4, 32


class MappedPieces:
    """Pieces in a decoded copy in the cache."""

    def __init__(self, decoder: PieceDecoder) -> None:
        self.decoder = decoder
        self.copies = decoder.files.mapped_copies(decoder.name, partial(as_arrow, decoder))
        self.batches: dict[int, Any] = {}

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "batches": {}}

    def release_files(self) -> None:
        self.batches = {}
        self.copies.release_files()

    def get(self, piece: int) -> Any:
        if piece not in (batches := self.batches):
            import pyarrow

            number = self.decoder.numbers.item(piece)
            stream = pyarrow.ipc.open_stream(pyarrow.py_buffer(self.copies[number]))
            batches.update(zip(self.decoder.of_file(number), stream, strict=True))
        return batches[piece]


class Cursor:
    """Where one process is in decoding a row group."""

    def __init__(self) -> None:
        self.lock = threading.Condition()
        self._waiting: list[int] = []
        self.ahead = range(0)
        self._batches: Generator[Any, None, None] | None = None

    @contextmanager
    def turn(self, piece: int) -> Iterator[None]:
        """The lock, which goes to the thread that wants the earliest piece."""
        try:
            self._waiting.append(piece)
            with self.lock:
                self.lock.wait_for(lambda: piece == min(self._waiting))
                yield
        finally:
            with self.lock:
                self._waiting.remove(piece)
                self.lock.notify_all()

    def until(self, decoder: PieceDecoder, piece: int, last: int) -> Iterator[tuple[int, Any]]:
        """The pieces up to `last`, from here if `piece` lies ahead, else from its group's start."""
        if piece not in self.ahead:
            self.close()
            self.ahead = decoder.of_group(piece)
            self._batches = decoder.decode(self.ahead)
        while self._batches and self.ahead.start <= last:
            # After an error, nothing lies ahead.
            ahead, self.ahead = self.ahead, range(0)
            batch, self.ahead = next(self._batches), ahead[1:]
            if not self.ahead:
                self.close()
            yield ahead[0], batch

    def close(self) -> None:
        if self._batches:
            self._batches.close()
        self.ahead, self._batches = range(0), None


class KeptPieces:
    """Pieces in memory, of which the oldest go beyond `max_bytes`.

    Where the dropped ones would be decoded again and again, all come from a mapped copy instead.
    Neither the footers nor `in_order` can rule that out: a token budget jumps about unshuffled.
    """

    def __init__(self, decoder: PieceDecoder, max_bytes: float, in_order: bool) -> None:
        self.decoder, self.max_bytes, self.in_order = decoder, max_bytes, in_order
        self.fits, self.may_copy = decoder.estimated_bytes <= max_bytes, True
        self.mapped = None if self.fits or in_order else MappedPieces(decoder)
        self._start_empty()
        if decoder.files.is_remote and not (in_order or self.mapped):
            # In order, and once for all the workers that are forked. A shuffle needs all at once.
            with suppress(DataError):  # the rows that are asked for may well be readable
                for first in dict.fromkeys(decoder.firsts.tolist()):
                    self._get(first)

    def _start_empty(self) -> None:
        self.kept: OrderedDict[int, Any] = OrderedDict()
        self.kept_bytes = self.batches_made = 0
        self._last_miss, self._returns = -1, deque[int](maxlen=RETURNS)
        self._recent_until = np.zeros(len(self.decoder.firsts), np.int64)
        """At the first piece of each row group: a batch some way after its last decoding."""
        self._cursors: dict[int, Cursor] = {}

    def __getstate__(self) -> dict[str, Any]:
        names = "decoder", "max_bytes", "in_order", "fits", "may_copy", "mapped"
        return {name: getattr(self, name) for name in names}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._start_empty()

    def for_a_batch(self, pieces: Any) -> Any:
        """A function from a piece's number to its rows."""
        self.batches_made += 1
        if self.mapped or self.fits:
            return self.mapped.get if self.mapped else self._get
        found = {piece: self.kept.get(piece) for piece in sorted(set(pieces.tolist()))}
        if lacking := [piece for piece, batch in found.items() if batch is None]:
            with self._cursor().turn(lacking[0]):  # or threads would go back and forth
                found |= {piece: self._get(piece) for piece in lacking}
        return found.__getitem__

    def release_files(self) -> None:
        self._cursors = {}  # one that a thread is using closes its file when that is done
        if self.mapped:
            self.mapped.release_files()

    def _cursor(self) -> Cursor:
        """A forked process shares its parent's place in the file, and may find the lock taken."""
        return self._cursors.setdefault(os.getpid(), Cursor())

    def _get(self, piece: int) -> Any:
        if (batch := self.kept.get(piece)) is not None:
            return batch
        with (cursor := self._cursor()).lock:
            if (batch := self.kept.get(piece)) is not None:
                return batch
            if self.may_copy and self._is_thrashing(piece):
                cursor.close()
                self._turn_to_a_copy()
            return self.mapped.get(piece) if self.mapped else self._decode(cursor, piece)

    def _decode(self, cursor: Cursor, piece: int) -> Any:
        last, wanted = self.decoder.of_group(piece)[-1] if self.fits else piece, None
        for at, batch in cursor.until(self.decoder, piece, last):
            self._keep(at, batch)
            wanted = batch if at == piece else wanted
            if wanted is not None and not self.fits:
                break
        return wanted

    def _keep(self, piece: int, batch: Any) -> None:
        if self.kept.setdefault(piece, batch) is batch:
            self.kept_bytes += batch.get_total_buffer_size()
        # Two stay, for the batches that lie across an edge.
        while self.kept_bytes > self.max_bytes and len(self.kept) > 2:
            self.kept_bytes -= self.kept.popitem(last=False)[1].get_total_buffer_size()
            self.fits = False

    def _is_thrashing(self, piece: int) -> bool:
        if self.fits or not self.in_order:
            return not self.fits
        group = self.decoder.firsts[piece]
        if piece < self._last_miss and self.batches_made < self._recent_until[group]:
            self._returns.append(self.batches_made)
        self._last_miss, self._recent_until[group] = piece, self.batches_made + WITHIN_BATCHES
        returns = self._returns
        return len(returns) == RETURNS and returns[-1] - returns[0] < WITHIN_BATCHES

    def _turn_to_a_copy(self) -> None:
        self.may_copy = False
        if cost := large_copy(self.decoder.files, self.decoder.estimated_bytes):
            fix = "Raise source.memory_mb, to hold the row groups that it goes back to."
            warnings.warn(f"This order jumps about, so it {cost}.\n{fix}", stacklevel=1)
        try:
            self.mapped = MappedPieces(self.decoder)
        except DataError as error:  # the rows that are asked for may well be readable
            warnings.warn(f"Parquet is read slowly, without a copy. {error}", stacklevel=1)
        else:
            self.kept, self.kept_bytes = OrderedDict(), 0
