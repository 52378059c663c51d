"""The `rand_augment` transform, with the operations and magnitudes of torchvision's."""

import math
from functools import partial
from typing import Annotated, Literal, TypeAlias, get_args

import numpy as np
import pydantic
from PIL import Image, ImageOps

from pipelines.components.options import Count, Level, OptionError
from pipelines.components.registry import register
from pipelines.core.edits import Matrix, Warp
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Columns
from pipelines.transforms.box_geometry import Move
from pipelines.transforms.canvas import Canvas
from pipelines.transforms.color.operations import Operation, applied, enhance, solarize
from pipelines.transforms.color.recoloring import repaint
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import PictureTransform

Choice: TypeAlias = Literal[
    "identity", "shear_x", "shear_y", "translate_x", "translate_y", "rotate", "brightness",
    "saturation", "contrast", "sharpness", "posterize", "solarize", "autocontrast", "equalize",
]  # fmt: skip

_ALL: tuple[Choice, ...] = get_args(Choice)
_WARPS = ("shear_x", "shear_y", "translate_x", "translate_y", "rotate")
_STRONGEST = 30


@register.transform("rand_augment")
class RandAugment(PictureTransform):
    """RandAugment: applies a few random operations to each image.

    Each operation is within 0.25 levels of torchvision's on average. Masks, depth maps and boxes
    follow the shears, shifts and rotations. A rotated box becomes the upright box around it, which
    is larger.

    Args:
        ops: How many operations to apply.
        magnitude: Their strength, from 0 to 30.
        among: The operations to draw from, by default all of `identity`, `shear_x`, `shear_y`,
            `translate_x`, `translate_y`, `rotate`, `brightness`, `saturation`, `contrast`,
            `sharpness`, `posterize`, `solarize`, `autocontrast` and `equalize`.
        interpolation: For the operations that move pixels.
        fill: The level or colour of what comes in from outside the image.
        mask_fill: The class of that area in a mask.
        fields: By default the images and masks.
    """

    def __init__(
        self,
        ops: Count = 2,
        magnitude: Annotated[int, pydantic.Field(ge=0, le=_STRONGEST)] = 9,
        interpolation: Literal["nearest", "bilinear", "bicubic"] = "nearest",
        fill: Level | tuple[Level, Level, Level] = 0,
        mask_fill: int = 0,
        among: list[Choice] | None = None,
        fields: Fields = None,
    ) -> None:
        if among == []:
            raise OptionError("among is empty.\nList some operations, or leave it out for all.")
        self._among, self._strength = among or _ALL, magnitude / _STRONGEST
        self._method, self._draws_needed = Image.Resampling[interpolation.upper()], 2 * ops
        self._fill, self._mask_fill, self.fields = fill, mask_fill, fields
        self.moves_pixels = any(name in _WARPS for name in self._among)

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        canvas = Canvas(columns, self.fields)
        painted = canvas.photographs() or canvas.to_repaint()
        for position, drawn in enumerate(draws.uniform(self._draws_needed).tolist()):
            chosen = [
                (self._among[int(which * len(self._among))], 1 if sign < 0.5 else -1)
                for which, sign in zip(drawn[::2], drawn[1::2], strict=True)
            ]
            sizes = canvas.sizes(position)
            if self.moves_pixels and len(set(sizes.values())) > 1:
                raise SampleError(
                    position,
                    f"rand_augment cannot warp fields of different sizes alike: {sizes}.\n"
                    "Scale them to one size first, or choose some with the `fields` option.",
                )
            for name, size in sizes.items():
                matrices = [self._matrix(*each, *size) for each in chosen if each[0] in _WARPS]
                warps = tuple(Warp(matrix, self._mask_fill) for matrix in matrices)
                if name in painted:
                    canvas.note(name, Move(size, warps))
                    operations = [self._operation(*each) for each in chosen]
                    repaint(canvas, position, name, partial(applied, operations))
                else:
                    canvas.move(position, name, warps)
        return canvas.columns() if self.moves_pixels else canvas.columns(painted)

    def _operation(self, name: Choice, sign: int) -> Operation:
        if name in _WARPS:
            return partial(self._warped, name, sign)
        if name == "posterize":
            return partial(ImageOps.posterize, bits=round(8 - 4 * self._strength))
        if name == "solarize":
            return solarize(255 * (1 - self._strength))
        if name in ("autocontrast", "equalize"):
            return ImageOps.equalize if name == "equalize" else ImageOps.autocontrast
        if name == "identity":
            return lambda picture: picture
        return enhance(name, 1 + sign * 0.9 * self._strength)

    def _warped(self, name: Choice, sign: int, picture: Image.Image) -> Image.Image:
        matrix = self._matrix(name, sign, picture.height, picture.width)
        fill = np.resize(self._fill, len(picture.getbands())).tolist()
        return picture.transform(
            picture.size, Image.Transform.AFFINE, matrix, self._method, fillcolor=tuple(fill)
        )

    def _matrix(self, name: Choice, sign: int, height: int, width: int) -> Matrix:
        """From a point of the result to the one of the picture that it shows."""
        amount = sign * self._strength
        if name in ("shear_x", "shear_y"):
            shear = 0.3 * amount
            return (1, shear, 0, 0, 1, 0) if name == "shear_x" else (1, 0, 0, shear, 1, 0)
        if name in ("translate_x", "translate_y"):
            shift = -int(150 / 331 * amount * (width if name == "translate_x" else height))
            return (1, 0, shift, 0, 1, 0) if name == "translate_x" else (1, 0, 0, 0, 1, shift)
        cos, sin = math.cos(math.radians(30 * amount)), math.sin(math.radians(30 * amount))
        x, y = width / 2, height / 2
        return cos, -sin, x - cos * x + sin * y, sin, cos, y - sin * x - cos * y
