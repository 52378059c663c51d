"""Finds the arrays inside npz files. Stored ones are read in place, compressed ones from a copy."""

import os
import struct
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import IO

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, listed, suggest
from pipelines.storage import store_for
from pipelines.storage.cache.copies import RoomCheck, cached_copy
from pipelines.storage.store import Store
from pipelines.storage.visiting import for_each_file

_LOCAL_HEADER = struct.Struct("<4s22xHH")


def is_archive(path: str) -> bool:
    return path.lower().endswith(".npz")


def open_archives(
    paths: list[str], wanted: list[str] | None, max_gb: float, context: Context
) -> tuple[list[str], list[str]]:
    """The members to read, and for each path an archive in which they are not compressed."""
    store = store_for(context)
    with _opened(store, paths[0]) as first:
        names = list(_members(first))
    if not names:
        raise DataError(f"{paths[0]} holds no array.\nSave it again, or give a path without it.")
    if absent := [name for name in wanted or () if name not in names]:
        raise ConfigError(
            f'source.members: {paths[0]} has no "{absent[0]}". {suggest(absent[0], names)}'
        )

    def readable(number: int) -> str:
        path = paths[number]
        with _opened(store, path) as archive:
            members = _members(archive)
        if not members.keys() >= set(wanted or names) or (not wanted and len(members) > len(names)):
            raise DataError(
                f"{path} holds {listed(members)}, but {paths[0]} holds {listed(names)}.\n"
                "Set source.members to those that all files have."
            )
        if all(member.compress_type == zipfile.ZIP_STORED for member in members.values()):
            return path
        write = partial(_uncompressed, store, path)
        return cached_copy(store, path, "npz", write, max_gb, context.cache_dir)

    return wanted or names, list(for_each_file(readable, len(paths), "Opening", context.progress))


def member_extent(store: Store, path: str, name: str) -> tuple[int, int]:
    """The offset and the size of a stored member."""
    with _opened(store, path) as archive, store.open(path) as file:
        member = _members(archive)[name]
        file.seek(member.header_offset)
        magic, *lengths = _LOCAL_HEADER.unpack(file.read(_LOCAL_HEADER.size))
        start = member.header_offset + _LOCAL_HEADER.size + sum(lengths)
        if magic != b"PK\3\4" or start + member.file_size > file.seek(0, os.SEEK_END):
            raise zipfile.BadZipFile(f"{name} is not where its directory says")
    return start, member.file_size


def _members(archive: zipfile.ZipFile) -> dict[str, zipfile.ZipInfo]:
    arrays = (member for member in archive.infolist() if member.filename.endswith(".npy"))
    return {member.filename.removesuffix(".npy"): member for member in arrays}


def _uncompressed(store: Store, path: str, out: IO[bytes], check_room: RoomCheck) -> None:
    with zipfile.ZipFile(out, "w") as copy:
        for name, chunks in _contents(store, path):
            with copy.open(name, "w", force_zip64=True) as target:
                for chunk in chunks:
                    target.write(chunk)
                    check_room()


def _contents(store: Store, path: str) -> Iterator[tuple[str, Iterator[bytes]]]:
    def chunks(name: str) -> Iterator[bytes]:
        with _opened(store, path) as archive, archive.open(name) as member:
            yield from iter(partial(member.read, 1 << 20), b"")

    with _opened(store, path) as archive:
        names = [member.filename for member in _members(archive).values()]
    return ((name, chunks(name)) for name in names)


@contextmanager
def _opened(store: Store, path: str) -> Iterator[zipfile.ZipFile]:
    try:
        with store.open(path) as file, zipfile.ZipFile(file) as archive:
            yield archive
    except DataError:
        raise
    except (
        OSError, EOFError, ValueError, RuntimeError, struct.error, zipfile.BadZipFile, zlib.error
    ) as error:  # fmt: skip
        raise DataError(
            f"{path} cannot be read as an npz file: {error}.\n"
            "Copy or write it again, or give a path without it."
        ) from error
