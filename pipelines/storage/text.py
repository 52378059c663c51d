"""Gives readers plain UTF-8 files, decompressing and converting others once into the cache."""

import codecs
import io
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from typing import IO

from pipelines.core.byte_order_marks import marked_encoding
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import bar
from pipelines.core.retrying import retried
from pipelines.storage.cache.copies import CachedCopy, RoomCheck, with_copies
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index
from pipelines.storage.compression import (
    INPUT_BYTES,
    MAGIC_BYTES,
    decompressed,
    is_compressed,
    with_head,
)
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import unreadable
from pipelines.storage.visiting import for_each_file

SET_THE_ENCODING = "Set source.encoding to the file's encoding, such as cp949, cp1252 or utf-16-le."

_CHUNK_BYTES = 1 << 20
_LONGEST_MARK = 4


def as_utf8(
    files: FileSet, encoding: str | None, max_gb: float, context: Context
) -> tuple[FileSet, list[str]]:
    """The files to read in place of `files`, and the encoding that each of these had."""
    given, copies, encodings = _known(encoding), {}, []
    for number, (compressed, marked) in enumerate(_forms(files, are_text=True)):
        found = marked or given
        if compressed or found != "utf-8":
            copies[number] = _plain_copy(files, number, found, max_gb, context)
        encodings.append(found)
    return with_copies(files, copies, read_through=True), encodings


def uncompressed(files: FileSet, max_gb: float, context: Context) -> FileSet:
    """The files to read in place of `files`, of which some may be compressed."""
    copies = {
        number: _plain_copy(files, number, "utf-8", max_gb, context)
        for number, (compressed, _) in enumerate(_forms(files, are_text=False))
        if compressed
    }
    return with_copies(files, copies, read_through=True)


def _forms(files: FileSet, are_text: bool) -> list[tuple[bool, str | None]]:
    """For each file: whether it is compressed, and the encoding that its text is marked with."""
    first_bytes = files.first_bytes(MAGIC_BYTES)

    def form_of(number: int) -> tuple[bool, str | None]:
        head = retried(first_bytes, number)
        compressed = is_compressed(head, files.paths[number])
        if compressed and are_text:
            with closing(_contents(files, number, _LONGEST_MARK, progress=False)) as contents:
                head, _ = with_head(contents, _LONGEST_MARK)
        return compressed, marked_encoding(head)

    def build(_: IO[bytes]) -> list[tuple[bool, str | None]]:
        return list(for_each_file(form_of, len(files), "", progress=False, remote=True))

    if not files.is_remote:
        return list(map(form_of, range(len(files))))
    # Or each start would cost a request for each file.
    path = entry_path(files.store.cache_dir, "index", "forms", files.name + bytes(are_text))
    return list(cached_index(path, files.signature, build, shared=files.store.shared).facts)


def utf8_chunks(file: io.BufferedReader, encoding: str | None, name: str) -> Iterator[bytes]:
    """For a pipe. A chunk is what has arrived, so a slow writer holds nothing up."""
    given, arrivals = _known(encoding), iter(partial(file.read1, _CHUNK_BYTES), b"")
    head, chunks = with_head(decompressed(arrivals, name, _CHUNK_BYTES), _LONGEST_MARK)
    return _converted(chunks, marked_encoding(head) or given, name)


def undecodable(place: str, encoding: str = "utf-8") -> DataError:
    return DataError(f"{place}: this is not {encoding.upper()} text.\n{SET_THE_ENCODING}")


def _known(encoding: str | None) -> str:
    try:
        "".encode(encoding or "utf-8")
        return codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    except LookupError:
        raise ConfigError(
            f'source.encoding: "{encoding}" is unknown.\nUse a name such as cp949 or cp1252.'
        ) from None


def _plain_copy(
    files: FileSet, number: int, encoding: str, max_gb: float, context: Context
) -> CachedCopy:
    write = partial(_write_plain, files, number, encoding, context.progress)
    return CachedCopy(files, number, encoding, write, max_gb, context.cache_dir)


def _write_plain(
    files: FileSet, number: int, encoding: str, progress: bool, out: IO[bytes], check: RoomCheck
) -> None:
    with closing(_contents(files, number, _CHUNK_BYTES, progress)) as chunks:
        for chunk in _converted(chunks, encoding, files.paths[number]):
            out.write(chunk)
            check()


def _contents(
    files: FileSet, number: int, length: int, progress: bool
) -> Generator[bytes, None, None]:
    path, size = files.paths[number], files.sizes.item(number)
    with (
        files.open(number) as file,
        bar("Unpacking", unit="B", total=size, shown=progress, any_rank=True) as counter,
    ):
        try:
            for chunk in decompressed(iter(partial(file.read, INPUT_BYTES), b""), path, length):
                counter.update(file.tell() - counter.n)
                yield chunk
        except OSError as error:
            raise unreadable(path, error) from error


def _converted(chunks: Iterator[bytes], encoding: str, path: str) -> Iterator[bytes]:
    if encoding == "utf-8":
        yield from chunks
        return
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for chunk in chain(chunks, [b""]):
        before = decoder.getstate()
        try:
            chunk = decoder.decode(chunk, final=not chunk).encode()
        except UnicodeError:
            decoder.setstate(before)
            with suppress(UnicodeError):
                for at in range(len(chunk)):
                    line += decoder.decode(chunk[at : at + 1]).count("\n")
            raise undecodable(f"{path}, line {line}", encoding) from None
        line += chunk.count(b"\n")
        yield chunk
