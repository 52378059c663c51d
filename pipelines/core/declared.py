"""Arrays that say what they are, so that they are treated as such whatever their field is called.

NumPy hands the class on to slices and results, such as a box's width. So a value counts as
declared only while it has a shape that fits its class: ask `kind_of`, not `isinstance`.
"""

from typing import Any

import numpy as np

from pipelines.core.protocols import Array

NO_LOSS = -100
"""The label that torch's losses ignore."""


class Declared(np.ndarray[Any, Any]):
    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        raise NotImplementedError

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        """A sum or a maximum is a number, as that of a plain array is."""
        if not array.ndim:
            return array[()]
        return array.view(type(self) if self.fits(array.shape) else np.ndarray)


class Plane(Declared):
    """Values that lie on the picture, such as a depth map. It follows the geometry."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return len(shape) in (2, 3)


class Mask(Plane):
    """Class numbers, which are never blended."""


class TokenLabels(Declared):
    """What a language model is to predict. Padding and packing fill them with `NO_LOSS`."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return len(shape) == 1


class Frames(Declared):
    """Those of a clip, which the picture transforms treat all alike."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return len(shape) == 4


class Volume(Declared):
    """D x H x W, or that x C, as a crop of three sizes gives it. It is no picture and no clip."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return len(shape) in (3, 4)


class PlanarVolume(Volume):
    """C x D x H x W."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return len(shape) == 4


class Copies(Declared):
    """Those of a view that is no plain picture, which must not be taken for channels or frames."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return bool(shape)


class PerBox(Declared):
    """An item for each box, such as its label. It loses the items of the boxes that are dropped."""

    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return bool(shape)


class AnyBoxes(Declared):
    @staticmethod
    def fits(shape: tuple[int, ...]) -> bool:
        return shape[1:] == (4,)


class Boxes(AnyBoxes):
    """N x 4: left, top, right and bottom, in pixels. They follow the geometry."""


class ConvertedBoxes(AnyBoxes):
    """Boxes that a transform has put into another format, so that no geometry can move them."""


class PaddedBoxes(AnyBoxes):
    """Boxes among which is padding, so that no geometry can move them."""


RAGGED = (Boxes, ConvertedBoxes, PerBox)
"""A batch holds these as a list, with an array for each sample."""


def kind_of(value: object) -> type[Declared] | None:
    return type(value) if isinstance(value, Declared) and value.fits(value.shape) else None


def has_area(boxes: Array) -> Array:
    corners = np.asarray(boxes)
    kept: Array = (corners[:, 2] > corners[:, 0]) & (corners[:, 3] > corners[:, 1])
    return kept
