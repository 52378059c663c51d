"""The `array` decoder: the numbers of a file as they are stored, with no colour conversion."""

import io
import math
from typing import Any

import numpy as np
from PIL import ExifTags, Image, ImageSequence

from pipelines.components.registry import register
from pipelines.core.content import Content
from pipelines.core.context import Context
from pipelines.core.declared import Plane
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.deferred_volume import DeferredVolume, stored_volume
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array, BuiltIn, Indices
from pipelines.core.work import Work
from pipelines.decoders.images import opened

_TAGS = ExifTags.Base
_TIFF_KINDS = {1: "u", 2: "i", 3: "f"}
_WHITE_IS_ZERO = 0
_PNG_DEPTH_AT = 24
_NPY_HEADER_BYTES = 4096


@register.decoder("array")
class ArrayDecoder(BuiltIn):
    """An npy file, a PNG of up to 16 bits or all pages of a TIFF, with the values as stored.

    A TIFF's pages lie along the first axis. A single page, such as a depth map, is cropped and
    flipped with the sample's images. It is resized smoothly, so read class ids with `mask`. What
    Pillow would round, such as a colour TIFF of 16 bits, is refused.
    """

    work = Work.NATIVE

    def __init__(self, context: Context) -> None:
        self._reads_patches = context.reads_patches

    def __call__(self, content: Content) -> Array | DeferredImage | DeferredVolume:
        if self._reads_patches and content.local_path() and (volume := _volume_in(content)):
            return volume
        name, data = content.name, content.read()
        if data.startswith(np.lib.format.MAGIC_PREFIX):
            return _npy(name, data)
        if data.startswith(b"PK"):
            raise DataError(f"{name} is a zip or npz archive.\nRead npz files with source=npy.")
        with opened(name, data) as picture:
            if picture.format == "PNG":
                pages = [_png(name, data, page) for page in ImageSequence.Iterator(picture)]
            else:
                pages = [_page(name, page) for page in ImageSequence.Iterator(picture)]
        if len({(page.shape, page.dtype) for page in pages}) > 1:
            raise DataError(
                f"{name} has pages of different sizes or types, which make no one array.\n"
                "Save its pages as files of their own, or use the image decoder for the first."
            )
        if len(pages) > 1:
            return np.stack(pages)
        # As a picture, a depth map gets the crops and flips of the photograph beside it.
        return DeferredImage.of(pages[0])._replace(declared=Plane)


def _volume_in(content: Content) -> DeferredVolume | None:
    """None unless it is a whole npy file of one, so that any other is read or refused as usual."""
    file = io.BytesIO(content.read(0, _NPY_HEADER_BYTES))
    try:
        if np.lib.format.read_magic(file) != (1, 0):
            return None
        shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    except (ValueError, SyntaxError):
        return None
    is_whole = content.size == file.tell() + math.prod(shape) * dtype.itemsize
    if len(shape) not in (3, 4) or dtype.kind not in "biuf" or not is_whole:
        return None

    def gather(offsets: Indices, length: int) -> Array:
        runs = (content.read(file.tell() + offset, length) for offset in offsets.tolist())
        return np.frombuffer(bytearray().join(runs), np.uint8)

    return stored_volume(shape, dtype, fortran, gather)


def _npy(name: str, data: bytes) -> Array:
    file = io.BytesIO(data)
    try:
        array: Array = np.load(file, allow_pickle=False)
    except (ValueError, EOFError, SyntaxError) as error:
        raise DataError(
            f"{name} cannot be read: {error}.\nSave it again as an array of numbers."
        ) from None
    if np.lib.format.MAGIC_PREFIX in file.read():
        raise DataError(f"{name} holds several arrays.\nSave each as a file of its own.")
    return array.astype(array.dtype.newbyteorder("="), copy=False)


def _png(name: str, data: bytes, page: Image.Image) -> Array:
    depth = data[_PNG_DEPTH_AT]
    if depth == 16 and len(page.getbands()) > 1:
        return _deep_colors(name, data, page)
    values = np.array(page)
    if page.mode == "L" and depth < 8:  # Pillow has stretched them to 255
        values //= 255 // (2**depth - 1)
    return values.astype(np.uint8) if page.mode == "1" else values


def _deep_colors(name: str, data: bytes, page: Any) -> Array:
    """Pillow keeps the high byte of each value. Told the other byte order, it keeps the low one."""
    with opened(name, data) as again:
        (tile,) = again.tile  # type: ignore[attr-defined]
        if tile.args not in ("RGB;16B", "RGBA;16B") or page.n_frames > 1:
            raise _inexact(name, "16 bits with a transparency or several frames")
        again.tile = [tile._replace(args=tile.args.replace("16B", "16L"))]  # type: ignore[attr-defined]
        values: Array = np.array(page).astype(np.uint16) << 8 | np.array(again)
    return values


def _page(name: str, page: Image.Image) -> Array:
    tags: Any = getattr(page, "tag_v2", None)
    values = np.array(page)
    if tags is None:
        if page.format in ("PPM", "JPEG2000", "AVIF"):
            raise _inexact(name, f"the format {page.format}, whose values may be rescaled")
        return values
    bits, kind = tags.get(_TAGS.BitsPerSample, (1,))[0], tags.get(_TAGS.SampleFormat, (1,))[0]
    channels = values.shape[2] if values.ndim == 3 else 1
    is_whole = bits <= 8 * values.itemsize and channels == tags.get(_TAGS.SamplesPerPixel, 1)
    if not is_whole or bits in (2, 4) or kind not in _TIFF_KINDS:
        raise _inexact(name, f"{tags.get(_TAGS.SamplesPerPixel, 1)} channels of {bits} bits")
    if tags.get(_TAGS.PhotometricInterpretation) == _WHITE_IS_ZERO and bits <= 8:
        values = ~values  # as Pillow has done once
    return values.astype(f"{_TIFF_KINDS[kind]}{-(-bits // 8)}")


def _inexact(name: str, what: str) -> DataError:
    return DataError(
        f"{name} has {what}, which cannot be read exactly.\n"
        "Save it as npy, or register a decoder that uses a library such as tifffile."
    )
