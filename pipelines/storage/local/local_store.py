"""Lists and opens local files."""

import os
import stat
from collections.abc import Hashable, Iterable, Iterator
from typing import IO

from pipelines.core.errors import DataError
from pipelines.storage.local.file_reads import stat_of
from pipelines.storage.local.range_reader import LocalReader
from pipelines.storage.store import (
    Entry,
    Kind,
    RangeReader,
    refuse_if_out_of_descriptors,
    too_large,
    unreadable,
)
from pipelines.storage.versions import FileVersions, Stat
from pipelines.system.descriptors import open_for_reading, read_at


class LocalStore:
    def absolute(self, path: str) -> str:
        path = os.path.expanduser(path)
        # Removing ".." as text would be wrong behind a symbolic link.
        head, up, tail = path.rpartition(".." + os.sep)
        if up and os.path.isdir(head + up) and (not head or head.endswith(os.sep)):
            path = os.path.join(os.path.realpath(head + up), tail)
        return os.path.abspath(path)

    def real_path(self, path: str) -> str:
        return os.path.realpath(path)

    def folder_id(self, folder: str) -> Hashable:
        status = os.stat(folder)
        # Some network drives give every folder the number 0.
        return (status.st_dev, status.st_ino) if status.st_ino else os.path.realpath(folder)

    def kind(self, path: str) -> Kind | None:
        try:
            return "folder" if stat.S_ISDIR(os.stat(path).st_mode) else "file"
        except (OSError, ValueError):
            return None

    def list(self, folder: str) -> Iterator[Entry]:
        try:
            with os.scandir(folder) as entries:
                yield from entries
        except OSError as error:
            refuse_if_out_of_descriptors(error)
            raise DataError(
                f"{folder} cannot be listed: {error.strerror}.\n"
                "Make the folder readable, or give a path that leaves it out."
            ) from error

    def stat(self, path: str) -> Stat:
        try:
            status = os.stat(path)
        except OSError as error:
            raise unreadable(path, error) from error
        if not stat.S_ISREG(status.st_mode):
            raise DataError(f"{path} is a pipe or a device.\nSave its contents to a file first.")
        return stat_of(status)

    def open(self, path: str) -> IO[bytes]:
        try:
            return open(path, "rb")
        except OSError as error:
            raise unreadable(path, error) from error

    def read_files(self, paths: Iterable[str], max_bytes: int) -> Iterator[bytes]:
        return (_read_file(path, max_bytes) for path in paths)

    def read_range(self, path: str, start: int, length: int) -> bytes:
        # Each system call hands the GIL to another thread, and a file object would make seven.
        try:
            descriptor = open_for_reading(path)
            try:
                data = read_at(descriptor, length, start)
                while len(data) < length and (
                    more := read_at(descriptor, length - len(data), start + len(data))
                ):
                    data += more
                return data
            finally:
                os.close(descriptor)
        except OSError as error:
            raise unreadable(path, error) from error

    def reader(self, files: FileVersions, scattered: bool) -> RangeReader:
        return LocalReader(files, scattered)


def _read_file(path: str, max_bytes: int) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            if (size := os.fstat(file.fileno()).st_size) > max_bytes:
                raise too_large(path, size)
            return file.readall()
    except OSError as error:
        raise unreadable(path, error) from error
