"""Gives readers of text plain UTF-8 files, unpacking and converting others once into the cache."""

import bz2
import codecs
import gzip
import lzma
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain
from typing import IO, Any

from backports import zstd

from pipelines.errors import ConfigError, DataError
from pipelines.progress import bar
from pipelines.protocols import Context
from pipelines.storage.copies import Check, cached_copy
from pipelines.storage.files import Files

PACKED_SUFFIXES = (".gz", ".bz2", ".xz", ".zst")

_CHUNK_BYTES = 1 << 20
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_PACKINGS: dict[bytes, Callable[[IO[bytes]], Any]] = {
    rb"\x1f\x8b": gzip.open,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": bz2.open,
    rb"\xfd7zXZ\x00": lzma.open,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": zstd.open,
}


def as_utf8(
    files: Files, encoding: str | None, max_gb: float, context: Context
) -> tuple[Files, list[str]]:
    """The files to read in place of `files`, and the encoding that each of these had."""
    try:
        "".encode(encoding or "utf-8")
        given = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    except LookupError:
        raise ConfigError(
            f'source.encoding: "{encoding}" is unknown.\nUse a name such as cp949 or cp1252.'
        ) from None
    paths, encodings = [], []
    for number in range(len(files)):
        path, head = files.paths[number], files.read(number, 0, 16)
        unpack = next((how for magic, how in _PACKINGS.items() if re.match(magic, head)), None)
        if unpack:
            head = next(_chunks(path, unpack, 4, progress=False), b"")
        found = next((name for mark, name in _MARKS.items() if head.startswith(mark)), given)
        if unpack or found != "utf-8":
            write = partial(_convert, path, unpack, found, context.progress)
            path = cached_copy(path, found, write, max_gb, context)
        paths.append(path)
        encodings.append(found)
    return Files(paths), encodings


def undecodable(place: str, encoding: str) -> DataError:
    return DataError(
        f"{place}: this is not {encoding.upper()} text.\n"
        "Set source.encoding to the file's encoding, such as cp949, cp1252 or utf-16-le."
    )


def _chunks(path: str, unpack: Any, length: int, progress: bool) -> Iterator[bytes]:
    size = int(Files([path]).sizes[0])
    try:
        with (
            open(path, "rb") as file,
            unpack(file) if unpack else file as stream,
            bar("Unpacking", unit="B", total=size, shown=progress, any_rank=True) as counter,
        ):
            while chunk := stream.read(length):
                counter.update(file.tell() - counter.n)
                yield chunk
    except (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError) as error:
        raise DataError(
            f"{path} cannot be unpacked: {error}.\nIt is cut short or damaged: copy it again."
        ) from error


def _convert(
    path: str, unpack: Any, encoding: str, progress: bool, out: IO[bytes], check: Check
) -> None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    for chunk in chain(_chunks(path, unpack, _CHUNK_BYTES, progress), [b""]):
        if encoding != "utf-8":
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
        out.write(chunk)
        check()
