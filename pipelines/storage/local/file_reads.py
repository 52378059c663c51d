"""Reads from local files, each of which is open only for the length of the call.

With 100,000 files, one is opened for each header and each row. So those two reads do without the
context manager, which would cost a tenth of their speed.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat

from pipelines.storage.store import unreadable
from pipelines.storage.versions import FileVersions, Stat, changed
from pipelines.system import descriptors


def stat_of(status: os.stat_result) -> Stat:
    return Stat(status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino % 2**63)


def _open(files: FileVersions, number: int, verify: bool = True) -> int:
    """A descriptor for the caller to close. A file that has changed is refused."""
    if number in files.remakers:
        return files.renewing(_open_as_it_is, number, True)
    return _open_as_it_is(files, number, verify)


def _open_as_it_is(files: FileVersions, number: int, verify: bool) -> int:
    descriptor = descriptors.open_for_reading(files.paths.raw(number))
    if not verify:
        return descriptor
    try:
        now = os.fstat(descriptor)
        if (
            now.st_ctime_ns != files.revisions.item(number)
            or now.st_mtime_ns != files.versions.item(number)
            or now.st_size != files.sizes.item(number)
        ):
            files.verify(number, stat_of(now), partial(_read_all, files, number, descriptor))
    except BaseException:
        os.close(descriptor)
        raise
    return descriptor


@contextmanager
def opened(files: FileVersions, number: int) -> Iterator[int]:
    try:
        descriptor = _open(files, number)
        try:
            yield descriptor
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(files.paths[number], error) from error


def read_range(files: FileVersions, number: int, offset: int, length: int, verify: bool) -> bytes:
    """`length` bytes, or as many as the file has."""
    try:
        descriptor = _open(files, number, verify)
        try:
            return _read_all(files, number, descriptor, offset, length)
        finally:
            os.close(descriptor)
    except OSError as error:
        raise unreadable(files.paths[number], error) from error


def read_ranges(
    files: FileVersions, number: int, offsets: list[int], lengths: list[int]
) -> list[bytes]:
    with opened(files, number) as descriptor:
        ranges = list(map(descriptors.read_at, repeat(descriptor), lengths, offsets))
        if sum(map(len, ranges)) < sum(lengths):  # a read may stop short
            wanted = zip(offsets, lengths, strict=True)
            return [_read_all(files, number, descriptor, *each) for each in wanted]
        return ranges


def read_rows(files: FileVersions, out: memoryview, rows: Iterable[list[int]], length: int) -> None:
    """`rows` has each one's file number, offset and place in `out`, sorted by file."""
    current, descriptor = -1, None
    try:
        for number, offset, place in rows:
            if number != current:
                if descriptor is not None:
                    os.close(descriptor)
                current, descriptor = number, None
                descriptor = _open(files, number)
            assert descriptor is not None
            done = 0
            while done < length:
                rest = out[place + done : place + length]
                more = descriptors.read_into(descriptor, [rest], offset + done)
                if not more:
                    raise changed(files.paths[number])
                done += more
    except OSError as error:
        raise unreadable(files.paths[current], error) from error
    finally:
        if descriptor is not None:
            os.close(descriptor)


def _read_all(files: FileVersions, number: int, descriptor: int, offset: int, length: int) -> bytes:
    length, data = min(length, files.sizes.item(number) - offset), b""
    while len(data) < length:
        more = descriptors.read_at(descriptor, length - len(data), offset + len(data))
        if not more:
            raise changed(files.paths[number])
        data += more
    return data
