"""Tar shards in the WebDataset convention, read in place: `7.jpg` and `7.cls` make sample 7."""

import io
import json
import re
import tarfile
from collections.abc import Iterator
from contextlib import suppress
from itertools import groupby
from typing import IO, Any, Literal

import numpy as np

from pipelines import Context, DataError, Files, decode_image, register

PICTURES = {"jpg", "jpeg", "png", "webp", "bmp", "gif", "tif", "tiff", "ppm", "pgm", "avif"}
TEXTS = {"txt", "text", "transcript"}
LABEL_WORDS = re.compile("mask|seg|label|annot")
WHOLE_NUMBERS = {"cls", "cls2", "class", "index", "inx", "id"}
# The usual values of tar --blocking-factor, beyond its default of 20.
LONG_RECORDS = [tarfile.BLOCKSIZE * blocks for blocks in (32, 64, 126, 128, 256, 512, 1024, 2048)]


@register.source("tar")
def tar(
    context: Context,
    path: str | list[str],
    fields: dict[str, str | list[str]] | None = None,
    decode: bool = True,
    color: Literal["rgb", "gray", "rgba"] = "rgb",
    by_split: bool | None = None,
) -> Any:
    """WebDataset shards. Neighbouring files with the same name up to the first dot are one sample.

    ```yaml
    source: {type: tar, path: shards, fields: {image: jpg, depth: depth.png, label: cls}}
    decode: {image: {}, depth: {type: array}}
    ```

    Shards are indexed once and then read in place, in any order. A compressed shard is unpacked
    into the cache. Shards joined with `cat` are read whole.

    - A field that the `decode` section names is left to it. That is faster for JPEGs, which are
      then decoded only at the size that the transforms need, and exact for depth maps and masks.
    - It warns if an image of the first sample loses bits, pages or class numbers, and of files that
      are left out for having no extension.
    - These are errors: a shard that is cut short or lacks its end marker, zeros or other data in
      place of a header, a link, a sparse file, and a sample whose files lie apart.
    - Tar has no checksum for contents or long names, and zeros exactly where padding would be look
      like padding. Compress the shards if you need such damage found.

    Args:
        path: A file, folder, glob or list of them. In a folder it takes `.tar` and `.tgz`.
        fields: `{image: [jpg, png], label: cls}` gives each field the first of its extensions that
            a sample has. By default each extension of the first sample is a field. `__key__` is
            always there.
        decode: Makes arrays of images, a number of `cls`, text of `txt`, and the values of `json`
            and `npy`. All else stays bytes. A field called `mask` or `..._mask` keeps its class
            numbers.
        color: The channels of the images that it decodes.
        by_split: `true` takes only the files that have the split in their path, and `false` all.
    """
    parse = MemberParser(fields, decode, color, context.decoded_fields)
    source = Files(context, path, (".tar", ".tgz"), by_split=by_split).records(
        scan, parse, opened=True
    )
    with suppress(DataError):  # the first sample decides the fields, whichever is read first
        source.read(np.arange(min(1, len(source))))
    for doubt in parse.doubts or ():
        context.doubt(doubt)
    return source


def scan(file: IO[bytes]) -> Iterator[tuple[int, int, Any]]:
    """Shards that were joined with `cat` are read one after another."""
    size, start = file.seek(0, io.SEEK_END), 0
    while True:
        file.seek(start)
        try:
            with tarfile.open(fileobj=file, mode="r:") as archive:
                members = [(*_split(each.name), each) for each in archive if _is_data(each)]
                bare = next((each.name for each in archive if _lacks_an_extension(each)), None)
                end = archive.offset
        except tarfile.ReadError as error:
            raise _damaged(f"{error}, in the archive that starts at byte {start:,}") from None
        # tarfile takes a cut, zeros or a damaged header for the end.
        stop = _after_zeros(file, end)
        if not _is_an_ending(stop - end, stop - start, is_last=stop == size):
            raise _damaged(f"it breaks off at byte {end:,} of {size:,}")
        yield from _samples(members, bare)
        if stop == size:
            return
        start = stop


def _after_zeros(file: IO[bytes], offset: int) -> int:
    file.seek(offset)
    while (block := file.read(tarfile.BLOCKSIZE)) and not block.strip(b"\0"):
        offset += len(block)
    return offset


def _is_an_ending(zeros: int, length: int, is_last: bool) -> bool:
    """An archive ends in two blocks of zeros, and as many more as fill its last record."""
    padding = zeros - 2 * tarfile.BLOCKSIZE
    if not is_last:
        return padding == 0 or (
            0 < padding < tarfile.RECORDSIZE and not length % tarfile.RECORDSIZE
        )
    if padding < tarfile.RECORDSIZE:
        return zeros >= tarfile.BLOCKSIZE
    return any(padding < record and not length % record for record in LONG_RECORDS)


def _damaged(cause: str) -> DataError:
    return DataError(f"it is cut short or damaged: {cause}.\nCopy it again, or pack it again.")


def _samples(
    members: list[tuple[str, str, tarfile.TarInfo]], bare: str | None
) -> Iterator[tuple[int, int, Any]]:
    """`bare` is a member without an extension. The first sample's note tells of it."""
    seen: set[str] = set()
    for key, group in groupby(members, lambda member: member[0]):
        parts = [(extension, member) for _, extension, member in group]
        start = parts[0][1].offset_data
        spans = {extension: (each.offset_data - start, each.size) for extension, each in parts}
        if key in seen or len(spans) < len(parts):
            raise DataError(
                f'the files of the sample "{key}" lie apart, or repeat.\n'
                "Pack it again with tar --sort=name."
            )
        note = (key, spans, bare) if bare and not seen else (key, spans)
        seen.add(key)
        yield start, parts[-1][1].offset_data + parts[-1][1].size, note


def _lacks_an_extension(member: tarfile.TarInfo) -> bool:
    """README and its like are no data."""
    name = member.name.rpartition("/")[2]
    return member.isreg() and "." not in name and not (name.isupper() and name.isalpha())


def _is_data(member: tarfile.TarInfo) -> bool:
    if member.size < 0:  # tarfile would go round in circles
        raise _damaged(f"{member.name} has a negative size")
    *folders, name = member.name.split("/")
    if member.isdir() or name.startswith(".") or "." not in name or "__MACOSX" in folders:
        return False
    if not member.isreg() or member.issparse():
        raise DataError(
            f"{member.name} is a link or a sparse file.\n"
            "Pack it again with tar --dereference --hard-dereference, and without --sparse."
        )
    return True


def _split(name: str) -> tuple[str, str]:
    """The key, and all that follows the first dot of the file's own name."""
    dot = name.index(".", name.rfind("/") + 1)
    return name[:dot], name[dot + 1 :].lower()


class MemberParser:
    work = "native"
    gives_new_values = True

    def __init__(
        self,
        fields: dict[str, str | list[str]] | None,
        decode: bool,
        color: Any,
        left_as_bytes: frozenset[str],
    ) -> None:
        self.fields = {
            name: [each] if isinstance(each, str) else each for name, each in (fields or {}).items()
        }
        self.decode, self.color, self.is_complete = decode, color, not fields
        self.left_as_bytes = left_as_bytes
        self.doubts: list[str] | None = None
        """About the first sample."""

    def __call__(self, data: bytes, note: Any) -> dict[str, Any]:
        key, spans, *bare = note
        sample = {"__key__": key}
        self.fields = self.fields or {each: [each] for each in spans}
        if self.is_complete and spans.keys() != self.fields.keys():
            raise DataError(
                f'"{key}" has {", ".join(spans)}, but the first sample {", ".join(self.fields)}.\n'
                "Choose with source.fields={image:[jpg,png],...}, or pass loader.on_error=skip."
            )
        is_first = self.doubts is None
        if is_first:
            self.doubts = [_left_out(*bare)] if bare and self.is_complete else []
        for name, wanted in self.fields.items():
            extension = next((each for each in wanted if each in spans), None)
            if extension is None:
                raise DataError(
                    f'"{key}" has no {" or ".join(wanted)}, only {", ".join(spans)}.\n'
                    f"Add one to source.fields.{name}, or pass loader.on_error=skip."
                )
            start, size = spans[extension]
            member, kind = data[start : start + size], self._kind(name, extension)
            try:
                sample[name] = self._value(member, name, kind)
            except (ValueError, EOFError, DataError) as error:
                raise DataError(f"{key}.{extension}: {error}") from None
            if is_first and kind in PICTURES and not _is_mask(name):
                self.doubts = [*(self.doubts or ()), *_picture_doubts(member, name, key, extension)]
        return sample

    def _kind(self, name: str, extension: str) -> str:
        is_ours = self.decode and name not in self.left_as_bytes
        return extension.rpartition(".")[2] if is_ours else ""

    def _value(self, data: bytes, name: str, kind: str) -> Any:
        if kind in PICTURES:
            return _mask(data) if _is_mask(name) else decode_image(data, self.color)
        if kind in TEXTS:
            return data.decode("utf-8-sig")
        if kind in WHOLE_NUMBERS:
            return int(data)
        if kind == "npy":
            return _array(data)
        return json.loads(data) if kind == "json" else data


def _is_mask(name: str) -> bool:
    return name.rpartition("_")[2] == "mask"


def _left_out(member: str) -> str:
    return (
        f'The shards have files without an extension, such as "{member}", which are left out.\n'
        "Pack them with one, or name the wanted extensions in source.fields."
    )


def _picture_doubts(data: bytes, name: str, key: str, extension: str) -> Iterator[str]:
    """Of a picture that has been decoded, and may have lost what it was stored for."""
    from PIL import Image

    with Image.open(io.BytesIO(data)) as picture:
        is_labels = LABEL_WORDS.search(f"{name} {extension}") and picture.mode in ("1", "L", "P")
        if picture.mode[0] in "IF":
            loss, decoder = "has more than 8 bits, and is scaled down to 8", "array"
        elif picture.format != "MPO" and getattr(picture, "is_animated", False):
            loss, decoder = "has several pages or frames, and only the first is read", "array"
        elif is_labels or (picture.mode == "P" and "." in extension):
            loss, decoder = "may hold class numbers, but is read as colours", "mask"
        else:
            return
    yield (
        f"{key}.{extension} {loss}.\nFor the values as stored, write decode: "
        f'{{"{name}": {{type: {decoder}}}}}. If it is an image, write type: image there.'
    )


def _array(data: bytes) -> Any:
    file = io.BytesIO(data)
    array = np.load(file, allow_pickle=False)
    if isinstance(array, np.ndarray) and np.lib.format.MAGIC_PREFIX in file.read():
        raise ValueError("it holds several arrays.\nSave each as a file of its own.")
    return array


def _mask(data: bytes) -> np.ndarray:
    """Class numbers as they are stored: a palette's colours would say nothing."""
    from PIL import Image

    with Image.open(io.BytesIO(data), formats=("PNG", "BMP", "GIF", "TIFF")) as picture:
        if len(picture.getbands()) > 1:
            raise ValueError("a mask holds colours.\nSave it as a grey or palette image.")
        return np.array(picture, np.int64)
