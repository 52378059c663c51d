"""Gives readers of text plain UTF-8 files, converting others once into the cache."""

import codecs
from contextlib import suppress
from pathlib import Path
from typing import IO

from pipelines.errors import ConfigError, DataError
from pipelines.progress import bar
from pipelines.protocols import Context
from pipelines.storage.cache import entry_path, exclusively, written_whole
from pipelines.storage.files import Files

_CHUNK_BYTES = 1 << 20
_MARKS = {
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}


def as_utf8(files: Files, encoding: str | None, context: Context) -> tuple[Files, list[str]]:
    """The files to read in place of `files`, and the encoding that each of these had."""
    try:
        "".encode(encoding or "utf-8")
        given = codecs.lookup(encoding or "utf-8").name.removesuffix("-sig")
    except LookupError:
        raise ConfigError(
            f'source.encoding: "{encoding}" is unknown.\nUse a name such as cp949 or cp1252.'
        ) from None
    encodings = [_marked(files.read(number, 0, 4)) or given for number in range(len(files))]
    if set(encodings) == {"utf-8"}:
        return files, encodings
    paths = [
        files.paths[number] if found == "utf-8" else _converted(files.paths[number], found, context)
        for number, found in enumerate(encodings)
    ]
    return Files(paths), encodings


def undecodable(place: str, encoding: str) -> DataError:
    return DataError(
        f"{place}: this is not {encoding.upper()} text.\n"
        "Set source.encoding to the file's encoding, such as cp949, cp1252 or utf-16-le."
    )


def _marked(head: bytes) -> str | None:
    return next((encoding for mark, encoding in _MARKS.items() if head.startswith(mark)), None)


def _converted(path: str, encoding: str, context: Context) -> str:
    copy = entry_path(context.cache_dir, "text", "utf8", ascii((path, encoding)).encode())
    receipt = Path(f"{copy}.receipt")

    def is_current() -> bool:
        with suppress(OSError, DataError):
            return receipt.read_bytes() == Files([path, str(copy)]).signature.encode()
        return False

    if is_current():
        return str(copy)
    try:
        with exclusively(copy):
            if not is_current():
                with written_whole(copy) as out:
                    _convert(Files([path]), encoding, out, context.progress)
                receipt.write_text(Files([path, str(copy)]).signature)
    except OSError as error:
        raise DataError(
            f"{path} needs a UTF-8 copy in {copy.parent}, which failed: {error.strerror}.\n"
            "Set cache_dir to a writable folder with room for it."
        ) from None
    return str(copy)


def _convert(file: Files, encoding: str, out: IO[bytes], progress: bool) -> None:
    decoder, size, line = codecs.getincrementaldecoder(encoding)(), int(file.sizes[0]), 1
    with bar("Converting", unit="B", total=size, shown=progress, any_rank=True) as counter:
        for offset in range(0, size, _CHUNK_BYTES):
            chunk, before = file.read(0, offset, _CHUNK_BYTES), decoder.getstate()
            try:
                text = decoder.decode(chunk, final=offset + len(chunk) == size)
            except UnicodeError:
                decoder.setstate(before)
                with suppress(UnicodeError):
                    for at in range(len(chunk)):
                        line += decoder.decode(chunk[at : at + 1]).count("\n")
                raise undecodable(f"{file.paths[0]}, line {line}", encoding) from None
            line += text.count("\n")
            out.write(text.encode())
            counter.update(len(chunk))
