"""Makes 8-bit pixels of a picture that holds more: deeper values, alpha, frames or a turn."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

import numpy as np
from PIL import ExifTags, Image

from pipelines.core.errors import DataError
from pipelines.core.progress import OnceOnly

FrameChoice = Literal["first"]
Alpha = Literal["drop", "white", "black"]
Exif = Literal["apply", "ignore"]

OWNERS = "the images source, decode_image or the decoder (decode: {image: {...}})"

_AS_STORED = "decode: {image: {type: array}} gives"
_DEEP_COLOR = re.compile(r";16[BLN]")
_WHITE_OF_16_BITS = 65535.0

_once = OnceOnly(any_rank=True)


def notice_once(path: str, text: str) -> None:
    _once.notice(text, f"{path} {text}")


class OncePerKind:
    """Raises each kind of doubt for the first picture that has it."""

    def __init__(self, doubt: Callable[[str], None]) -> None:
        self._doubt, self._told = doubt, dict[str, str]()

    def __call__(self, path: str, text: str) -> None:
        if self._told.setdefault(text, path) == path:
            self._doubt(f"{path} {text}")


@dataclass(frozen=True)
class Conversion:
    """What the user has settled. What is None is assumed, and told."""

    frames: FrameChoice | None = None
    alpha: Alpha | None = None
    white_level: float | None = None
    tell: Callable[[str, str], None] = notice_once
    exif: Exif | None = None
    is_annotated: bool = False
    """Whether masks or boxes go with the pictures."""

    def turn(self, orientation: int, path: str) -> int:
        """The orientation to apply, for the one that a picture states."""
        if orientation != 1 and self.is_annotated and not self.exif:
            self.tell(
                path,
                "is turned by its EXIF data. The masks and boxes of such images are taken to lie "
                "on the upright image.\nIf they do, give exif: apply to the images source or the "
                "image decoder. If they were drawn on the stored pixels, give exif: ignore.",
            )
        return 1 if self.exif == "ignore" else orientation

    def check_frames(self, stored: Image.Image, path: str) -> None:
        # A camera's MPO file is one photograph and its previews.
        if self.frames or stored.format == "MPO" or not getattr(stored, "is_animated", False):
            return
        part, other = "frame", "decode: {image: {type: video}} reads clips"
        if stored.format == "TIFF":
            part, other = "page", f"{_AS_STORED} all pages"
        self.tell(
            path,
            f"has several {part}s. Of such images only the first is read.\nIf that is meant, "
            f"give frames: first to {OWNERS}. With the files source, {other}.",
        )

    def check_color_depth(self, stored: Image.Image, path: str) -> None:
        """Before it is loaded, which keeps the upper 8 bits of each colour."""
        tiles = getattr(stored, "tile", None)
        if stored.mode[0] != "R" or not tiles or not _DEEP_COLOR.search(str(tiles[0].args)):
            return
        if self.white_level is None:
            self._tell_of_16_bits(path)
        elif self.white_level != _WHITE_OF_16_BITS:
            raise DataError(
                f"{path} has colours of 16 bits, which can only be read with 65535 as white.\n"
                "Set white_level to that, or write a decoder for such images."
            )

    def in_eight_bits(self, picture: Image.Image, stored: Image.Image, path: str) -> Image.Image:
        """Scales deep grey by its depth, where Pillow would clip it to white."""
        if picture.mode[0] not in "IF":
            return picture
        values = np.asarray(picture)
        if self.white_level and not np.isnan(values.min()):
            levels = (values * (255 / self.white_level)).clip(0, 255)
        else:
            levels = values * (255 / self._assumed_white(values.min(), values.max(), stored, path))
        return Image.fromarray(levels.round().astype(np.uint8))

    def _assumed_white(self, least: float, most: float, stored: Image.Image, path: str) -> float:
        white = 1.0 if stored.mode == "F" else _WHITE_OF_16_BITS
        if not (least >= 0 and most <= white):
            raise DataError(
                f"{path} holds values from {least} to {most}, which are no brightness.\n"
                f"Give white_level, the value of white, to {OWNERS}. "
                f"With the files source, {_AS_STORED} the values as stored."
            )
        bits = getattr(stored, "tag_v2", {}).get(ExifTags.Base.BitsPerSample)
        if stored.mode == "I" and bits == (32,):
            self.tell(
                path,
                "holds 32-bit integers, which do not say what is white. Such an image is read as "
                f"8 bits if no value is above 255, else as 16.\nGive white_level to {OWNERS}.",
            )
            return 255.0 if most <= 255 else white
        if stored.mode != "F":
            self._tell_of_16_bits(path)
        return white

    def _tell_of_16_bits(self, path: str) -> None:
        self.tell(
            path,
            "has 16 bits a value. Such images are scaled to 8 bits, with 65535 as white.\n"
            f"Give white_level: 65535, or 4095 for 12 bits, to {OWNERS}. "
            f"With the files source, {_AS_STORED} the values as stored.",
        )

    def flattened(self, picture: Image.Image, path: str) -> Image.Image:
        """For colours without alpha."""
        if self.alpha == "drop" or picture.mode not in ("RGBA", "LA", "PA"):
            return picture
        if self.alpha:
            ground = Image.new("RGBA", picture.size, self.alpha)
            return Image.alpha_composite(ground, picture.convert("RGBA"))
        if picture.getchannel("A").getextrema() != (255, 255):
            self.tell(
                path,
                "is partly transparent. Alpha is dropped, so whatever colour lies under it shows.\n"
                f"Give alpha: drop, alpha: white, alpha: black or color: rgba to {OWNERS}.",
            )
        return picture


PLAIN = Conversion(frames="first", alpha="drop")
