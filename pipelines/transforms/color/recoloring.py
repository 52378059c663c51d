"""What the transforms that paint a picture anew have in common."""

from collections.abc import Callable
from typing import TypeAlias

from pipelines.components.options import OptionError
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Array, Columns
from pipelines.transforms.canvas import Canvas
from pipelines.transforms.color.operations import NotEightBits
from pipelines.transforms.draws import Draws
from pipelines.transforms.geometry import PictureTransform

Paint: TypeAlias = Callable[[Array], Array]


class Recoloring(PictureTransform):
    """With probability `p`. Masks, depth maps and boxes stay as they are."""

    _p: float

    def _paint(self, draws: list[float]) -> Paint:
        """It gets all draws but the first, which is for `p`."""
        raise NotImplementedError

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        canvas = Canvas(columns, self.fields)
        names = canvas.to_repaint()
        for position, (chance, *drawn) in enumerate(draws.uniform(self._draws_needed).tolist()):
            if chance < self._p:
                paint = self._paint(drawn)
                for name in names:
                    repaint(canvas, position, name, paint)
        return canvas.columns(names)


def repaint(canvas: Canvas, position: int, name: str, paint: Paint) -> None:
    def checked(pixels: Array) -> Array:
        try:
            return paint(pixels)
        except DataError as error:
            raise SampleError(position, f'"{name}": {error}') from None
        except NotEightBits as error:
            raise OptionError(
                f'fields: "{name}" holds {error} that are no 8-bit levels.\nPut it before '
                "to_tensor, with the option before=to_tensor. For deeper images, use "
                "torchvision.transforms.v2."
            ) from None

    canvas.repaint(position, name, checked)
