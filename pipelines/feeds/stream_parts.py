"""Reads the parts of a stream, side by side where there are workers, and merges them."""

import multiprocessing
import os
import weakref
from collections import deque
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from pipelines.core import global_generators
from pipelines.core.columns import copied
from pipelines.core.errors import ConfigError, DataError, describe
from pipelines.core.global_generators import Snapshot
from pipelines.core.hashing import key_of
from pipelines.core.progress import notice
from pipelines.sources.existing.stream import Stream
from pipelines.system.cores import usable_cores
from pipelines.system.interrupts import Overdue, can_limit_time, time_limit
from pipelines.workers.executor import close_own
from pipelines.workers.mode_choice import WorkerSettings
from pipelines.workers.processes import ProcessPool

_CHUNKS_AHEAD = 2


class ChunkRequest(NamedTuple):
    epoch: int
    part: int
    parts: int
    start: int
    size: int
    key: int


class PartReader:
    """Goes on where it stopped, or else replays, so a new worker can take over from a dead one.

    Each part has global generators of its own, seeded alike on all ranks: a stream that shuffles
    itself would otherwise give each rank another order, and so lose some samples and repeat others.
    """

    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self._open: dict[int, tuple[ChunkRequest, Iterator[Any], Snapshot | None]] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return PartReader, (self._stream,)

    def __call__(self, request: ChunkRequest) -> tuple[list[Any], Exception | None]:
        """The samples asked for, fewer at the end, and any error that came after them."""
        chunk: list[Any] = []
        is_seeded = global_generators.may_touch()
        with global_generators.borrowed() if is_seeded else global_generators.watched():
            try:
                samples = self._resumed(request, is_seeded)
                # Copied, since a stream may fill the same dict or array again.
                chunk.extend(map(copied, islice(samples, request.size)))
            except (ConfigError, DataError) as error:
                return chunk, error
            except Exception as error:
                place = f"{self._stream.name} failed after {request.start + len(chunk):,} samples"
                return chunk, DataError(f"{place}: {describe(error)}")
            following = request._replace(start=request.start + request.size)
            self._open[request.part] = following, samples, Snapshot() if is_seeded else None
        return chunk, None

    def _resumed(self, request: ChunkRequest, is_seeded: bool) -> Iterator[Any]:
        expected, samples, generators = self._open.pop(request.part, (None, None, None))
        if expected == request and samples is not None:
            if generators and is_seeded:
                generators.restore()
            return samples
        if is_seeded:
            global_generators.seed_all(key_of(request.key, request.part))
        samples = self._stream.samples(request.epoch, request.part, request.parts)
        return islice(samples, request.start, None)

    def close(self) -> None:
        """Lets go of the parts that were left unfinished, and so of their files."""
        self._open.clear()

    def name_batch(self, request: ChunkRequest) -> str:
        return f"{self._stream.name}, part {request.part}, from sample {request.start:,} on"


class StreamParts:
    def __init__(self, stream: Stream, workers: WorkerSettings, chunk: int) -> None:
        self._stream, self._workers, self._chunk = stream, workers, chunk
        self._reader = PartReader(stream)
        self._pools: list[ProcessPool] = []

    def __reduce__(self) -> tuple[Any, ...]:
        return StreamParts, (self._stream, self._workers, self._chunk)

    def readers(self, parts: int, is_shared: bool) -> int:
        """Threads would share the global generators, so it is processes or none."""
        if self._stream.once or multiprocessing.current_process().daemon:
            return 0
        wanted = 0 if self._workers.mode == "thread" else self._workers.most_workers(waiting=True)
        if self._workers.mode == "ray":  # its workers are elsewhere, but a stream is read here
            wanted = min(wanted, usable_cores())
        # Ranks that share a stream must give it the same draws, and only a process can from here.
        needed = int(is_shared and not global_generators.may_touch())
        return min(parts, max(wanted, needed))

    def merged(
        self, epoch: int, mine: range, parts: int, key: int, is_shared: bool
    ) -> Iterator[Any]:
        """A sample from each part in turn, whatever the number of workers."""
        self.close()
        timeout, readers = self._workers.timeout, self.readers(len(mine), is_shared)
        if timeout and not (readers or can_limit_time()):
            notice(
                f"loader.timeout does not apply to {self._stream.name} on this thread or system."
            )
            timeout = None
        self._pools.extend(ProcessPool(self._reader, 1, timeout) for _ in range(readers))
        self._stop = weakref.finalize(self, close_own, self._pools, os.getpid())
        firsts = [ChunkRequest(epoch, part, parts, 0, self._chunk, key) for part in mine]
        answers = _Answers(self._pools, self._reader, timeout)
        for ahead in range(_CHUNKS_AHEAD):
            for seat, first in enumerate(firsts):
                answers.ask(seat, first._replace(start=ahead * self._chunk))
        return _in_turn([answers.samples(seat, first) for seat, first in enumerate(firsts)])

    def close(self) -> None:
        if self._pools:
            self._stop()
            self._pools = []
        self._reader.close()


class _Answers:
    """Parts may share a worker, whose answers come in the order of all their requests."""

    def __init__(self, pools: list[ProcessPool], reader: PartReader, timeout: float | None) -> None:
        self._pools, self._reader, self._timeout = pools, reader, timeout
        self._asked: list[deque[ChunkRequest]] = [deque() for _ in pools]
        self._arrived: dict[ChunkRequest, Any] = {}

    def ask(self, seat: int, request: ChunkRequest) -> None:
        if self._pools:
            self._pools[seat % len(self._pools)].submit(request)
            self._asked[seat % len(self._pools)].append(request)

    def samples(self, seat: int, request: ChunkRequest) -> Iterator[Any]:
        while True:
            chunk, error = self._answer(seat, request)
            goes_on = len(chunk) == request.size and error is None
            if goes_on:
                self.ask(seat, request._replace(start=request.start + _CHUNKS_AHEAD * request.size))
            yield from chunk
            if error:
                raise error
            if not goes_on:
                return
            request = request._replace(start=request.start + request.size)

    def _answer(self, seat: int, request: ChunkRequest) -> Any:
        if not self._pools:
            return self._read_here(request)
        pool, asked = self._pools[seat % len(self._pools)], self._asked[seat % len(self._pools)]
        while request not in self._arrived:
            if not pool.wait(self._timeout or None):
                pool.close()
                raise self._timed_out(asked[0])
            self._arrived[asked.popleft()] = pool.take()
        return self._arrived.pop(request)

    def _read_here(self, request: ChunkRequest) -> Any:
        if not self._timeout:
            return self._reader(request)
        try:
            with time_limit(self._timeout):
                return self._reader(request)
        except Overdue:
            raise self._timed_out(request) from None

    def _timed_out(self, request: ChunkRequest) -> DataError:
        return DataError(
            f"Waited {self._timeout:g} seconds for {self._reader.name_batch(request)}.\n"
            "Check what it reads from, or raise loader.timeout."
        )


def _in_turn(parts: list[Iterator[Any]]) -> Iterator[Any]:
    while len(parts) > 1:
        for part in list(parts):
            try:
                yield next(part)
            except StopIteration:
                parts.remove(part)
    if parts:
        yield from parts[0]
