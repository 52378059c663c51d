"""Opens a picture or a mask as a deferred image. Contents decide the format, not the name."""

import io
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Literal

import numpy as np
import simplejpeg
from PIL import ExifTags, Image, UnidentifiedImageError

from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array
from pipelines.decoders.conversion import OWNERS, PLAIN, Alpha, Conversion, FrameChoice, notice_once
from pipelines.decoders.jpeg import CHANNELS, decode_jpeg, segments_end

Color = Literal["rgb", "gray", "rgba"]

MAX_PIXELS = 170_000_000

# Only these are tried, since some of Pillow's other readers start external programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "AVIF", "JPEG2000", "PPM")
_PILLOW_MODES = {"rgb": "RGB", "gray": "L", "rgba": "RGBA"}
_METADATA_BYTES = 64 << 20
_LIST_THE_COLORS = (
    "Pair images and masks with the files source, and list the colour of each class: "
    "decode: {image: {}, mask: {colors: [[0, 0, 0], [128, 0, 0]]}}."
)
SIDEWAYS = (5, 6, 7, 8)
_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}


def decode_image(
    data: bytes,
    color: Color = "rgb",
    max_pixels: int = MAX_PIXELS,
    *,
    frames: FrameChoice | None = None,
    alpha: Alpha | None = None,
    white_level: float | None = None,
) -> Array:
    """The bytes of an image file as H x W x C uint8, by the rules of the `image` decoder."""
    conversion = Conversion(frames, alpha, white_level)
    return open_picture("The image", data, color, False, max_pixels, conversion).realise()


def open_picture(
    path: str,
    data: bytes,
    color: Color,
    reduce: bool,
    max_pixels: int,
    conversion: Conversion = PLAIN,
) -> DeferredImage:
    """`path` is for messages. With `reduce`, a JPEG may be decoded at a fraction of its size."""
    size = _plain_jpeg_size(data)
    if size is None:
        upright = _within(max_pixels, _upright_size(path, data, conversion), path)
        decode = partial(_decode_any, path, data, color, conversion)
        return DeferredImage((*upright, CHANNELS[color]), decode)
    _within(max_pixels, size, path)
    # A segment that may hold an orientation starts with this marker.
    orientation = _orientation(path, data) if b"\xff\xe1" in data[: segments_end(data)] else 1
    orientation = conversion.turn(orientation, path)
    factors: tuple[int, ...] = (2, 4, 8) if reduce and color != "rgba" else ()
    if orientation != 1:  # a last, partial pixel would end up on the wrong side
        factors = tuple(f for f in factors if not size[0] % f and not size[1] % f)
    decode = partial(_decode_jpeg, path, data, color, size, orientation)
    upright = size[::-1] if orientation in SIDEWAYS else size
    # Stopping early hides stray bytes, for which Pillow would decode, and make grey its own way.
    stops_early = orientation in (1, 2) and color != "gray"
    return DeferredImage((*upright, CHANNELS[color]), decode, factors, stops_early=stops_early)


def open_mask(
    path: str, data: bytes, max_pixels: int, fix: str = _LIST_THE_COLORS
) -> DeferredImage:
    """`fix` is the advice for a mask in colours."""
    size = _within(max_pixels, _upright_size(path, data, PLAIN), path)
    return DeferredImage(size, partial(_decode_mask, path, data, fix), is_mask=True)


def largest_file(max_pixels: int) -> int:
    return 8 * max_pixels + _METADATA_BYTES  # four channels of 16 bits


def _within(max_pixels: int, size: tuple[int, int], path: str) -> tuple[int, int]:
    if size[0] * size[1] > max_pixels:
        raise DataError(
            f"{path} has {size[0]:,} x {size[1]:,} pixels, more than {max_pixels:,}.\n"
            f"If that is right, give a higher max_pixels to {OWNERS}."
        )
    return size


def _plain_jpeg_size(data: bytes) -> tuple[int, int] | None:
    if not data.startswith(b"\xff\xd8\xff"):
        return None
    try:
        height, width, colorspace, _ = simplejpeg.decode_jpeg_header(data)
    except (ValueError, KeyError):
        return None
    return None if colorspace in ("CMYK", "YCCK") else (height, width)


def _decode_jpeg(
    path: str,
    data: bytes,
    color: Color,
    size: tuple[int, int],
    orientation: int,
    factor: int,
    rows: int | None = None,
) -> Array:
    try:
        pixels = decode_jpeg(data, color, size, factor, rows)
    except ValueError:  # Pillow gets past harmless flaws and refuses the rest
        conversion = replace(PLAIN, exif="ignore") if orientation == 1 else PLAIN
        return _decode_any(path, data, color, conversion, factor)
    if orientation in SIDEWAYS:
        pixels = pixels.transpose(1, 0, 2)
    if orientation in (2, 3, 6, 7):
        pixels = pixels[:, ::-1]
    return pixels[::-1] if orientation in (3, 4, 7, 8) else pixels


def _decode_any(path: str, data: bytes, color: Color, conversion: Conversion, factor: int) -> Array:
    with opened(path, data) as stored:
        return pixels_of(path, stored, color, factor, conversion)


def pixels_of(
    path: str, stored: Image.Image, color: Color, factor: int = 1, conversion: Conversion = PLAIN
) -> Array:
    conversion.check_color_depth(stored, path)
    picture = conversion.in_eight_bits(_upright(stored, path, conversion), stored, path)
    if "transparency" in picture.info:
        picture = picture.convert("RGBA")
    if color != "rgba":
        picture = conversion.flattened(picture, path)
    picture = picture.convert(_PILLOW_MODES[color]).reduce(factor)
    pixels = np.array(picture).reshape(picture.height, picture.width, -1)
    with suppress(Exception):  # damage after the first frame does not spoil it
        conversion.check_frames(stored, path)
    return pixels


def _decode_mask(path: str, data: bytes, fix: str, factor: int) -> Array:
    with opened(path, data) as stored:
        return class_numbers(path, np.array(_upright(stored, path, PLAIN)), fix)


def class_numbers(path: str, mask: Array, fix: str) -> Array:
    if mask.dtype.kind in "biu":
        if mask.ndim == 2:
            return mask.astype(np.uint8) if mask.dtype == bool else mask
        if mask.ndim == 3 and (mask.shape[2] == 2 or (mask[..., :3] == mask[..., :1]).all()):
            return mask[..., 0]
    raise DataError(f"{path} holds colours or fractions, not class numbers.\n{fix}")


def _upright(stored: Image.Image, path: str, conversion: Conversion) -> Image.Image:
    """Pillow's `exif_transpose` also writes the metadata anew, and fails on any flaw in it."""
    stored.load()  # which turns a TIFF
    turn = _TURNS.get(conversion.turn(_orientation_of(stored, path), path))
    return stored if turn is None else stored.transpose(turn)


def _orientation(path: str, data: bytes) -> int:
    with opened(path, data) as picture:
        if picture.format == "PNG":  # its metadata may come last, and damage is not the EXIF's
            picture.load()
        return _orientation_of(picture, path)


def _orientation_of(picture: Image.Image, path: str) -> int:
    try:
        orientation = picture.getexif().get(ExifTags.Base.Orientation, 1)
    except Exception:  # Pillow's readers raise many kinds
        notice_once(path, "has EXIF data that cannot be read. Such images are not turned.")
        return 1
    return int(orientation) if orientation in range(1, 9) else 1


def _upright_size(path: str, data: bytes, conversion: Conversion) -> tuple[int, int]:
    with opened(path, data) as picture:
        width, height = picture.size
        # Pillow has turned a TIFF already, and would decode a PNG to look for late metadata.
        if picture.format == "TIFF" or (picture.format == "PNG" and not _has_metadata(data)):
            return height, width
    orientation = conversion.turn(_orientation(path, data), path)
    return (width, height) if orientation in SIDEWAYS else (height, width)


def _has_metadata(png: bytes) -> bool:
    return b"eXIf" in png or b"Raw profile type exif" in png or b"XML:com.adobe.xmp" in png


@contextmanager
def opened(path: str, data: bytes) -> Iterator[Image.Image]:
    try:
        with Image.open(io.BytesIO(data), formats=_FORMATS) as picture:
            yield picture
    except (DataError, MemoryError):
        raise
    except Image.DecompressionBombError:
        raise DataError(
            f"{path} has more pixels than Pillow allows.\n"
            "If that is right, raise PIL.Image.MAX_IMAGE_PIXELS, and give a higher max_pixels to "
            f"{OWNERS}."
        ) from None
    except Exception as error:  # Pillow's readers raise many kinds
        unknown = isinstance(error, UnidentifiedImageError)
        if unknown and (kind := _unread_kind(data)):
            raise DataError(
                f"{path} cannot be decoded: it is {kind}.\n"
                "Convert it, or read it with a decoder of your own (register.decoder)."
            ) from None
        cause = "it is not an image in a known format" if unknown else str(error).rstrip(".")
        raise DataError(
            f"{path} cannot be decoded: {cause}.\nReplace the file, or pass loader.on_error=skip."
        ) from None


def _unread_kind(data: bytes) -> str | None:
    """Files that are sound, and that Pillow does not read."""
    if data[4:8] == b"ftyp" and data[8:12] in (b"heic", b"heix", b"mif1"):
        return "a HEIC image"
    return "a DICOM file" if data[128:132] == b"DICM" else None
