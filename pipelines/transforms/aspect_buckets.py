"""The `aspect_buckets` transform, which `loader.group_by` makes batches of."""

import math

import numpy as np

from pipelines.components.options import OptionError, Positive
from pipelines.components.registry import register
from pipelines.core.edits import Crop, Edit, Interpolation, Resize
from pipelines.core.protocols import Columns
from pipelines.transforms.canvas import Canvas
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import Geometric

BUCKET = "bucket"


@register.transform("aspect_buckets")
class AspectBuckets(Geometric):
    """Gives each image the nearest of a few shapes, and adds the field `bucket` with its number.

    ```yaml
    transforms: {aspect_buckets: {size: 512}, to_tensor: {}}
    loader: {group_by: bucket}
    ```

    It scales the image to cover that size, and cuts off the rest. Masks and boxes follow. Put it
    before random crops, since a group must not depend on chance. Finding the buckets decodes no
    image.

    Args:
        sizes: A list of `[height, width]`. `bucket` is the place in it.
        size: In place of `sizes`, makes shapes of up to `size` x `size` pixels, from the tallest to
            the widest. 512 gives 640 x 384, 576 x 448, 512 x 512, 448 x 576 and 384 x 640.
        step: With `size`, what the sides are multiples of.
        max_ratio: With `size`, the most that one side is times the other.
        random: Cuts at a random place, and not in the middle.
        interpolation: As for `scale`.
        fields: By default the images and masks.
    """

    def __init__(
        self,
        sizes: list[tuple[Positive, Positive]] | None = None,
        size: Positive | None = None,
        step: Positive = 64,
        max_ratio: float = 2.0,
        random: bool = False,
        interpolation: Interpolation = "bilinear",
        fields: Fields = None,
    ) -> None:
        if (sizes is None) == (size is None):
            raise OptionError("sizes or size is required, and not both.\nGive one of them.")
        self._sizes = _of_one_area(size, step, max_ratio) if size else sizes or []
        if not self._sizes:
            raise OptionError("sizes would be empty.\nGive some, or a smaller step.")
        self._log_ratios = [math.log(width / height) for height, width in self._sizes]
        self._interpolation, self.fields = interpolation, fields
        self._draws_needed = 2 if random else 0

    def _nearest(self, height: int, width: int) -> int:
        own = math.log(width / height)
        return min(range(len(self._sizes)), key=lambda at: abs(self._log_ratios[at] - own))

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        high, wide = self._sizes[self._nearest(height, width)]
        zoom = max(high / height, wide / width)
        covering = max(high, round(height * zoom)), max(wide, round(width * zoom))
        spares = covering[0] - high, covering[1] - wide
        top, left = (int(d * (s + 1)) for d, s in zip(draws or (0.5, 0.5), spares, strict=True))
        return Resize(*covering, self._interpolation), Crop(top, left, high, wide)

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        if BUCKET in columns:
            raise OptionError(
                f'fields: it would replace the field "{BUCKET}".\nRename that one with select.'
            )
        canvas = Canvas(columns, self.fields)
        sizes = (min(canvas.sizes(at).values()) for at in range(len(draws.indices)))
        buckets = np.array([self._nearest(*size) for size in sizes], np.int64)
        return super().transform_batch(columns, draws) | {BUCKET: buckets}


def _of_one_area(size: int, step: int, max_ratio: float) -> list[tuple[int, int]]:
    """From the tallest to the widest."""
    pairs = [(size * size // short // step * step, short) for short in range(step, size + 1, step)]
    tall = [(long, short) for long, short in pairs if long <= max_ratio * short]
    return list(dict.fromkeys([*tall, *((short, long) for long, short in reversed(tall))]))
