"""A fixed set of files, as they were when a source indexed them."""

import hashlib
import mmap
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from typing import TypeVar

import numpy as np

from pipelines.core.errors import DataError
from pipelines.core.progress import bar
from pipelines.core.protocols import Indices
from pipelines.core.retrying import retried

T = TypeVar("T")

_FILES_AT_A_TIME = 64
_SLOW_SECONDS_A_FILE = 150e-6
_THREADS_FOR_SLOW_FILES = 32
# Saved states hold fingerprints, so these two must never change.
_PROBES, _PROBE_BYTES = 256, 4096


class Paths:
    """Many paths in one buffer, which forked workers share and a list of strings would not be."""

    def __init__(self, paths: Sequence[str]) -> None:
        self.buffer = os.fsencode("\0".join(["", *paths, ""]))
        self._gaps = np.flatnonzero(np.frombuffer(self.buffer, np.uint8) == 0)

    def __len__(self) -> int:
        return len(self._gaps) - 1

    def __getitem__(self, number: int) -> str:
        return os.fsdecode(self.raw(number))

    def raw(self, number: int) -> bytes:
        return self.buffer[self._gaps.item(number) + 1 : self._gaps.item(number + 1)]


class Files:
    """Paths with their sizes and times. A file that has changed since is refused, not read."""

    def __init__(self, paths: Sequence[str], label: str = "", progress: bool = False) -> None:
        self.paths = Paths(paths)
        stamps: Indices = np.fromiter(
            for_each_file(lambda n: _stamp(paths[n]), len(paths), f"Checking {label}", progress),
            np.dtype((np.int64, 3)),
        )
        self.sizes, self._modified = stamps[:, 0].copy(), stamps[:, 1].copy()
        self.signature = hashlib.sha256(self.paths.buffer + stamps.tobytes()).hexdigest()
        """Changes whenever one of the files does."""

    def __len__(self) -> int:
        return len(self.paths)

    def open(self, number: int) -> int:
        """A descriptor for the caller, inside `storage`, to close."""
        try:
            descriptor = os.open(self.paths.raw(number), os.O_RDONLY)
        except OSError as error:
            raise unreadable(self.paths[number], error) from error
        now = os.fstat(descriptor)
        if now.st_size != self.sizes.item(number) or now.st_mtime_ns != self._modified.item(number):
            os.close(descriptor)
            raise self.changed(number)
        return descriptor

    def head(self, number: int, offset: int, length: int) -> bytes:
        """For indexing, which follows the look at sizes and times too closely to repeat it."""
        try:
            descriptor = os.open(self.paths.raw(number), os.O_RDONLY)
            try:
                return os.pread(descriptor, length, offset)
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unreadable(self.paths[number], error) from error

    def read(self, number: int, offset: int, length: int) -> bytes:
        """`length` bytes from `offset`, or as many as the file has."""
        descriptor = self.open(number)
        try:
            return self.read_open(number, descriptor, offset, length)
        finally:
            os.close(descriptor)

    def read_open(self, number: int, descriptor: int, offset: int, length: int) -> bytes:
        length = min(length, self.sizes.item(number) - offset)
        data = b""
        while len(data) < length:
            try:
                more = os.pread(descriptor, length - len(data), offset + len(data))
            except OSError as error:
                raise unreadable(self.paths[number], error) from error
            if not more:
                raise self.changed(number)
            data += more
        return data

    def announce(self, spans: Indices) -> None:
        """Has the system start fetching `joined_spans`, where it offers that."""
        if not hasattr(os, "posix_fadvise"):
            return
        for number, group in groupby(spans.tolist(), key=lambda span: span[0]):
            descriptor = self.open(number)
            with suppress(OSError):
                for _, start, stop in group:
                    os.posix_fadvise(descriptor, start, stop - start, os.POSIX_FADV_WILLNEED)
            os.close(descriptor)

    def changed(self, number: int) -> DataError:
        return DataError(
            f"{self.paths[number]} has changed since it was indexed.\n"
            "Build the loader again, and do not write to the data while it is being read."
        )

    def fingerprint(self) -> str:
        """Names the contents, wherever they lie: all sizes, and 1 MiB spread evenly over them."""
        digest = hashlib.sha256(self.sizes.astype("<i8").tobytes())
        ends = np.cumsum(self.sizes)
        total = int(ends[-1])
        for position in range(0, total, max(_PROBE_BYTES, -(-total // _PROBES))):
            stop = min(total, position + _PROBE_BYTES)
            while position < stop:
                number = int(np.searchsorted(ends, position, side="right"))
                offset = position - int(ends[number] - self.sizes[number])
                data = self.read(number, offset, stop - position)
                digest.update(data)
                position += len(data)
        return digest.hexdigest()


def joined_spans(numbers: Indices, starts: Indices, stops: Indices) -> Indices:
    """Rows of file number, start and stop, sorted, with spans that nearly touch made one."""
    spans = np.stack([numbers, starts, stops], axis=1)[np.lexsort((starts, numbers))]
    spans = spans[spans[:, 2] > spans[:, 1]]
    if not len(spans):
        return spans
    apart = (spans[1:, 0] != spans[:-1, 0]) | (spans[1:, 1] - spans[:-1, 2] >= mmap.PAGESIZE)
    joined: Indices = spans[np.append(True, apart)]
    joined[:, 2] = spans[np.append(apart, True), 2]
    return joined


def read_whole(path: str, max_bytes: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > max_bytes:
                raise DataError(
                    f"{path} has {size:,} bytes, far more than a file of its kind.\n"
                    "Remove it, or give a path that leaves it out."
                )
            return file.readall()
    except OSError as error:
        raise unreadable(path, error) from error


def unreadable(path: str, error: OSError) -> DataError:
    return DataError(
        f"{path} cannot be read: {error.strerror}.\n"
        "Restore the file or its permissions, or give a path that leaves it out."
    )


def for_each_file(
    visit: Callable[[int], T], count: int, label: str, progress: bool, any_rank: bool = False
) -> Iterator[T]:
    """`visit` for 0..count-1 in order, with a progress bar.

    Threads only slow down visits that the page cache answers, so they start when visits wait.
    """

    def visit_all(numbers: range) -> list[T]:
        return retried(lambda: [visit(number) for number in numbers])

    numbers = range(count)
    groups = (numbers[at : at + _FILES_AT_A_TIME] for at in numbers[::_FILES_AT_A_TIME])
    with bar(label, unit="files", total=count, shown=progress, any_rank=any_rank) as counter:
        slow_in_a_row = 0
        for group in groups:
            started = time.perf_counter() - time.thread_time()
            yield from visit_all(group)
            counter.update(len(group))
            waited = time.perf_counter() - time.thread_time() - started
            slow_in_a_row = slow_in_a_row + 1 if waited > _SLOW_SECONDS_A_FILE * len(group) else 0
            if slow_in_a_row == 3:
                break
        pool = ThreadPoolExecutor(_THREADS_FOR_SLOW_FILES)
        try:
            for results in pool.map(visit_all, groups):
                yield from results
                counter.update(len(results))
        finally:
            pool.shutdown(cancel_futures=True)


def _stamp(path: str) -> tuple[int, int, int]:
    try:
        status = os.stat(path)
    except OSError as error:
        raise unreadable(path, error) from error
    if not stat.S_ISREG(status.st_mode):
        raise DataError(f"{path} is a pipe or a device.\nSave its contents to a file first.")
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
