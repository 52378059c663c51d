"""What the transforms that resize, crop and flip share. They only note their edits on pictures."""

import math
from collections.abc import Iterator
from typing import TypeAlias

import pydantic

from pipelines.components.options import OptionError, Positive
from pipelines.core.edits import Edit, enlarged
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import BuiltIn, Columns
from pipelines.core.work import Work
from pipelines.transforms.canvas import Canvas
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.visual_fields import DEFERRED_KINDS

Size: TypeAlias = Positive | tuple[Positive, Positive]
Bounds: TypeAlias = tuple[pydantic.PositiveFloat, pydantic.PositiveFloat]


class PictureTransform(BuiltIn):
    """Draws once for a sample, and treats all its pictures and all frames of a clip alike."""

    work = Work.NATIVE
    takes_deferred: tuple[type, ...] = DEFERRED_KINDS
    moves_pixels = cuts_volumes = False
    fields: Fields
    _draws_needed = 0

    @property
    def cacheable(self) -> bool:
        return not self._draws_needed


class Geometric(PictureTransform):
    """Masks and boxes follow."""

    moves_pixels = True
    _shares_edits = True
    """Whether all fields get the edits of the smallest, and not each those for its own size."""

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        """A `DataError` makes the sample a bad one."""
        raise NotImplementedError

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        canvas = Canvas(columns, self.fields)
        photographs = canvas.photographs()
        for position, drawn in enumerate(draws.uniform(self._draws_needed).tolist()):
            try:
                sizes = canvas.sizes(position)
                for name, edits in self._edits_of_each(sizes, photographs, drawn).items():
                    canvas.move(position, name, edits)
            except DataError as error:
                raise SampleError(position, str(error)) from None
        return canvas.columns()

    def _edits_of_each(
        self, sizes: dict[str, tuple[int, int]], photographs: list[str], draws: list[float]
    ) -> dict[str, tuple[Edit, ...]]:
        if len(sizes) == 1 or not self._shares_edits:
            return {name: self._edits(*size, draws) for name, size in sizes.items()}
        height, width = smallest = min(sizes[name] for name in photographs or sizes)
        larger = {name: size[0] // height for name, size in sizes.items() if size != smallest}
        if any(sizes[name] != (height * each, width * each) for name, each in larger.items()):
            raise DataError(
                f"one crop cannot fit fields of these sizes: {sizes}. Each must be the smallest "
                "image's times a whole number.\n"
                "Scale them to one size first, or choose some with the `fields` option."
            )
        edits = self._edits(height, width, draws)
        return dict.fromkeys(sizes, edits) | {
            name: tuple(enlarged(edit, factor) for edit in edits) for name, factor in larger.items()
        }


def as_pair(size: int | tuple[int, int]) -> tuple[int, int]:
    return (size, size) if isinstance(size, int) else size


def require_rising(**bounds: tuple[float, float]) -> None:
    for option, (low, high) in bounds.items():
        if low > high:
            raise OptionError(f"{option} is [{low}, {high}].\nPut the smaller bound first.")


def between(bounds: tuple[float, float], draw: float) -> float:
    return bounds[0] + draw * (bounds[1] - bounds[0])


def drawn_sides(
    pixels: int, scale: tuple[float, float], ratio: tuple[float, float], draws: list[float]
) -> Iterator[tuple[int, int]]:
    """A rectangle for each two draws: `scale` of the pixels, with its first side `ratio` times
    the second. A ratio is as likely to be 2 as 1/2."""
    for for_area, for_ratio in zip(draws[::2], draws[1::2], strict=True):
        area = pixels * between(scale, for_area)
        drawn = ratio[0] * (ratio[1] / ratio[0]) ** for_ratio
        yield round(math.sqrt(area * drawn)), round(math.sqrt(area / drawn))
