"""Finds the arrays inside npz files. Stored ones are read in place, compressed ones from a copy."""

import lzma
import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed, suggest
from pipelines.core.protocols import Indices
from pipelines.storage.cache.copies import CachedCopy, RoomCheck, with_copies
from pipelines.storage.file_set import FileSet
from pipelines.storage.visiting import for_each_file

_LOCAL_HEADER = struct.Struct("<26xHH")
_END_RECORD = struct.Struct("<4s6xH10x")
_COUNT_IS_ELSEWHERE = 0xFFFF
_CHUNK_BYTES = 1 << 20
MOST_CHECKED_BYTES = 10**9


def is_archive(path: str) -> bool:
    return path.lower().endswith(".npz")


def open_archives(
    files: FileSet, wanted: list[str] | None, max_gb: float, context: Context
) -> tuple[list[str], FileSet]:
    """The members to read, and for each file an archive in which they are not compressed."""
    first = files.paths[0]
    names = list(_checked_members(files, 0))
    if not names:
        raise DataError(f"{first} holds no array.\nSave it again, or give a path without it.")
    if absent := [name for name in wanted or () if name not in names]:
        raise ConfigError(
            f'source.members: {first} has no "{absent[0]}". {suggest(absent[0], names)}'
        )

    def copy_of(number: int) -> CachedCopy | None:
        members = _checked_members(files, number)
        if not members.keys() >= set(wanted or names) or (not wanted and len(members) > len(names)):
            raise DataError(
                f"{files.paths[number]} holds {listed(members)}, but {first} holds "
                f"{listed(names)}.\nSet source.members to those that all files have."
            )
        if all(member.compress_type == zipfile.ZIP_STORED for member in members.values()):
            return None
        write = partial(_write_uncompressed, files, number)
        copy = CachedCopy(files, number, "npz", write, max_gb, context.cache_dir)
        copy.provide()
        return copy

    copies = enumerate(
        for_each_file(copy_of, len(files), "Opening", context.progress, remote=files.is_remote)
    )
    return wanted or names, with_copies(files, {number: copy for number, copy in copies if copy})


class MemberExtents:
    """Where the stored members lie. Unless that would hold up the start, their CRCs are checked."""

    def __init__(self, files: FileSet, names: list[str]) -> None:
        self._files, self._places = files, {name: at for at, name in enumerate(names)}
        self._extents: dict[int, Indices] = {}
        self._extent = _checked_extent if files.sizes.sum() <= MOST_CHECKED_BYTES else _extent

    def of(self, name: str, number: int) -> tuple[int, int]:
        """The offset and the size of a member in one file."""
        if number not in self._extents:
            with _opened(self._files, number) as (archive, file):
                members = _members(archive)
                extents = [self._extent(archive, file, members[each]) for each in self._places]
            self._extents[number] = np.array(extents, np.int64)
        offset, size = self._extents[number][self._places[name]].tolist()
        return offset, size


def _checked_extent(
    archive: zipfile.ZipFile, file: IO[bytes], member: zipfile.ZipInfo
) -> tuple[int, int]:
    with archive.open(member) as contents:
        size = sum(map(len, iter(partial(contents.read, _CHUNK_BYTES), b"")))
    return _extent(archive, file, member)[0], size


def _extent(archive: zipfile.ZipFile, file: IO[bytes], member: zipfile.ZipInfo) -> tuple[int, int]:
    archive.open(member).close()  # fails unless it is where the directory says
    file.seek(member.header_offset)
    lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
    start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
    if start + member.file_size > file.seek(0, os.SEEK_END):
        raise zipfile.BadZipFile(f"{member.filename} is cut short")
    return start, member.file_size


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    arrays = (member for member in archive.infolist() if member.filename.endswith(".npy"))
    return {member.filename.removesuffix(".npy"): member for member in arrays}


def _checked_members(files: FileSet, number: int) -> dict[str, zipfile.ZipInfo]:
    """zipfile believes the last directory that it finds, however little of the file that covers."""
    with _opened(files, number) as (archive, file):
        entries = archive.infolist()
        if min((entry.header_offset for entry in entries), default=0):
            raise DataError(
                f"{files.paths[number]} has data before its first array, which would be lost.\n"
                "If several archives were written to it, save each in a file of its own."
            )
        file.seek(-_END_RECORD.size - len(archive.comment), os.SEEK_END)
        magic, count = _END_RECORD.unpack(file.read(_END_RECORD.size))
        if magic != b"PK\5\6":
            raise zipfile.BadZipFile("other data follows its directory")
        if count not in (len(entries), _COUNT_IS_ELSEWHERE):
            raise zipfile.BadZipFile("its directory is damaged")
        for entry in entries:
            if not entry.filename.endswith(".npy"):
                archive.open(entry).close()  # fails if it is an array whose name is damaged
        return _members(archive)


def _write_uncompressed(files: FileSet, number: int, out: IO[bytes], check_room: RoomCheck) -> None:
    with zipfile.ZipFile(out, "w") as copy:
        for name, chunks in _contents(files, number):
            with copy.open(name, "w", force_zip64=True) as target:
                for chunk in chunks:
                    target.write(chunk)
                    check_room()


def _contents(files: FileSet, number: int) -> Iterator[tuple[str, Iterator[bytes]]]:
    """Generators, so that a failure to write what they yield is not blamed on the archive."""

    def chunks(archive: zipfile.ZipFile, member: zipfile.ZipInfo) -> Iterator[bytes]:
        with _naming_damage(files.paths[number]), archive.open(member) as contents:
            yield from iter(partial(contents.read, _CHUNK_BYTES), b"")

    with _opened(files, number) as (archive, _):
        for member in _members(archive).values():
            yield member.filename, chunks(archive, member)


@contextmanager
def _opened(files: FileSet, number: int) -> Iterator[tuple[zipfile.ZipFile, IO[bytes]]]:
    with (
        _naming_damage(files.paths[number]),
        files.open(number) as file,
        zipfile.ZipFile(file) as archive,
    ):
        yield archive, file


@contextmanager
def _naming_damage(path: str) -> Iterator[None]:
    try:
        yield
    except DataError:
        raise
    except (
        OSError, EOFError, ValueError, RuntimeError, OverflowError, struct.error,
        zipfile.BadZipFile, zlib.error, lzma.LZMAError,
    ) as error:  # fmt: skip
        raise DataError(
            f"{path} cannot be read as an npz file: {error}.\n"
            "Copy or write it again, or give a path without it."
        ) from error
