"""Transforms that resize whole pictures."""

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.edits import Edit, Interpolation, Resize
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import Geometric, Size, require_rising


@register.transform("scale")
class Scale(Geometric):
    """Resizes images with antialiasing, as torchvision's `Resize` does.

    Args:
        size: The shorter side, or `[height, width]`.
        max_size: The most that the longer side may have. It may also stand alone.
        interpolation: `nearest` takes the pixel at each centre. Masks always use it.
        fields: By default the images and masks.
    """

    _shares_edits = False

    def __init__(
        self,
        size: Size | None = None,
        fields: Fields = None,
        interpolation: Interpolation = "bilinear",
        max_size: Positive | None = None,
    ) -> None:
        if size is None and max_size is None:
            raise OptionError("size is required.\nGive that, or max_size for the longer side.")
        if isinstance(size, tuple) and max_size:
            raise OptionError("max_size is set, but size gives both sides.\nKeep one of them.")
        self._size, self._max_size = size, max_size
        self.fields, self._interpolation = fields, interpolation

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        size = self._size
        sides = size if isinstance(size, tuple) else _sides(height, width, size, self._max_size)
        return (Resize(*sides, self._interpolation),)


@register.transform("random_scale")
class RandomScale(Geometric):
    """Resizes images to a random size.

    Args:
        size: The least and the most for the shorter side.
        max_size: The most that the longer side may have.
        interpolation: As for `scale`.
        fields: By default the images and masks.
    """

    _shares_edits = False
    _draws_needed = 1

    def __init__(
        self,
        size: tuple[Positive, Positive],
        interpolation: Interpolation = "bilinear",
        max_size: Positive | None = None,
        fields: Fields = None,
    ) -> None:
        require_rising(size=size)
        self._size, self._max_size = size, max_size
        self.fields, self._interpolation = fields, interpolation

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        least, most = self._size
        shorter = least + int(draws[0] * (most - least + 1))
        return (Resize(*_sides(height, width, shorter, self._max_size), self._interpolation),)


def _sides(height: int, width: int, shorter: int | None, longest: int | None) -> tuple[int, int]:
    """Rounded as torchvision does."""
    if shorter:
        least = min(height, width)
        height, width = shorter * height // least, shorter * width // least
    if longest and (not shorter or max(height, width) > longest):
        most = max(height, width)
        height, width = max(1, longest * height // most), max(1, longest * width // most)
    return height, width
