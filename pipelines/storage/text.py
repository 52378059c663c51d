"""Gives readers of text plain UTF-8 files, unpacking and converting others once into the cache."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain
from typing import IO, Any

from backports import zstd

from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import bar
from pipelines.core.protocols import Context
from pipelines.storage.cache.copies import Check, cached_copy
from pipelines.storage.file_set import Files

_COMPRESSED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")
_CHUNK_BYTES = 1 << 20
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_DECOMPRESSORS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}


def compressed_or_not(suffixes: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(kind + packing for packing in ("", *_COMPRESSED_SUFFIXES) for kind in suffixes)


def as_utf8(
    files: Files, encoding: str | None, max_gb: float, context: Context
) -> tuple[Files, list[str]]:
    """The files to read in place of `files`, and the encoding that each of these had."""
    given, paths, encodings = _known(encoding), [], []
    for number in range(len(files)):
        path, head = files.paths[number], files.read(number, 0, 16)
        if unpack := _decompressor(head):
            head = next(_file_chunks(path, unpack, 4, progress=False), b"")
        found = _marked(head, given)
        if unpack or found != "utf-8":
            write = partial(_convert, path, unpack, found, context.progress)
            path = cached_copy(path, found, write, max_gb, context)
        paths.append(path)
        encodings.append(found)
    return Files(paths), encodings


def unpacked(files: Files, max_gb: float, context: Context) -> Files:
    """The files to read in place of `files`, of which some may be packed."""
    paths = [files.paths[number] for number in range(len(files))]
    for number, path in enumerate(paths):
        if unpack := _decompressor(files.read(number, 0, 16)):
            write = partial(_convert, path, unpack, "utf-8", context.progress)
            paths[number] = cached_copy(path, "utf-8", write, max_gb, context)
    return Files(paths)


def utf8_chunks(file: io.BufferedReader, encoding: str | None, name: str) -> Iterator[bytes]:
    """For a pipe. A chunk is what has arrived, so a slow writer holds nothing up."""
    given, unpack = _known(encoding), _decompressor(file.peek(16))
    with _decompressing(name), unpack(file) if unpack else file as stream:
        head = stream.read(4)
        chunks = chain([head], iter(partial(stream.read1, _CHUNK_BYTES), b""))
        yield from _converted(chunks, _marked(head, given), name)


def _known(encoding: str | None) -> str:
    try:
        "".encode(encoding or "utf-8")
        return codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    except LookupError:
        raise ConfigError(
            f'source.encoding: "{encoding}" is unknown.\nUse a name such as cp949 or cp1252.'
        ) from None


def _decompressor(head: bytes) -> Callable[[IO[bytes]], Any] | None:
    return next((how for magic, how in _DECOMPRESSORS.items() if re.match(magic, head)), None)


def _marked(head: bytes, given: str) -> str:
    return next((name for mark, name in _MARKS.items() if head.startswith(mark)), given)


def undecodable(place: str, encoding: str) -> DataError:
    return DataError(
        f"{place}: this is not {encoding.upper()} text.\n"
        "Set source.encoding to the file's encoding, such as cp949, cp1252 or utf-16-le."
    )


@contextmanager
def _decompressing(path: str) -> Iterator[None]:
    try:
        yield
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise DataError(
            f"{path} cannot be unpacked: {error}.\nIt is cut short or damaged: copy it again."
        ) from error


def _file_chunks(path: str, unpack: Any, length: int, progress: bool) -> Iterator[bytes]:
    size = int(Files([path]).sizes[0])
    with (
        _decompressing(path),
        open(path, "rb") as file,
        unpack(file) if unpack else file as stream,
        bar("Unpacking", unit="B", total=size, shown=progress, any_rank=True) as counter,
    ):
        while chunk := stream.read(length):
            counter.update(file.tell() - counter.n)
            yield chunk


def _convert(
    path: str, unpack: Any, encoding: str, progress: bool, out: IO[bytes], check: Check
) -> None:
    for chunk in _converted(_file_chunks(path, unpack, _CHUNK_BYTES, progress), encoding, path):
        out.write(chunk)
        check()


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
