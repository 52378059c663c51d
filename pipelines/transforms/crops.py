"""Transforms that cut a part from pictures or volumes, or mirror them."""

from typing import TypeAlias

from pipelines.components.options import Count, OptionError, Positive, Share
from pipelines.components.registry import register
from pipelines.core.deferred_volume import DeferredVolume
from pipelines.core.edits import Crop, Edit, Flip, Interpolation, Resize
from pipelines.core.errors import DataError, SampleError
from pipelines.core.protocols import Columns
from pipelines.transforms import volumes
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import (
    Bounds,
    Geometric,
    Size,
    as_pair,
    drawn_sides,
    require_rising,
)

CropSize: TypeAlias = Size | tuple[Positive, Positive, Positive]


class FixedCrop(Geometric):
    """Cuts a part of a fixed size.

    Args:
        size: One side, `[height, width]`, or `[depth, height, width]` for a volume. See
            docs/reference/geometry.md#volumes.
        pad: Gives a smaller image a black border. Without it, that is an error.
        mask_fill: The class of that border in a mask.
        fill: The value of that border in a volume.
        channels: Where a volume of four axes has its channels. By default that is found out.
        fields: By default the images and masks, or with three sizes the arrays of three or four
            axes.
    """

    _padding = 0

    def __init__(
        self,
        size: CropSize,
        pad: bool = False,
        mask_fill: int = 0,
        fields: Fields = None,
        channels: volumes.Channels | None = None,
        fill: float = 0,
    ) -> None:
        self._size: tuple[int, ...] = (size, size) if isinstance(size, int) else size
        self._pad, self._mask_fill, self.fields, self._channels = pad, mask_fill, fields, channels
        self._fill, self.cuts_volumes = fill, len(self._size) == 3
        if self.cuts_volumes:
            self.takes_deferred = (DeferredVolume,)
        elif channels or fill:
            option = "channels" if channels else "fill"
            raise OptionError(f"{option} is for volumes.\nGive three sizes, or leave it out.")

    def _start(self, spare: int, draws: list[float], axis: int) -> int:
        """Where the crop starts on an axis. `spare` is negative where it overhangs."""
        raise NotImplementedError

    def _starts(self, sides: tuple[int, ...], draws: list[float]) -> list[int]:
        pairs = zip(sides, self._size, strict=True)
        spares = [side + 2 * self._padding - size for side, size in pairs]
        if min(spares) < 0 and not self._pad:
            kind, fix = (
                ("volume", "Give") if self.cuts_volumes else ("image", "Scale it up first, or give")
            )
            raise DataError(
                f"the {kind} is {' x '.join(map(str, sides))}, smaller than the crop of "
                f"{' x '.join(map(str, self._size))}.\n{fix} the crop the option pad=true."
            )
        return [self._start(each, draws, axis) - self._padding for axis, each in enumerate(spares)]

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        top, left = self._starts((height, width), draws)
        return (Crop(top, left, self._size[0], self._size[1], self._mask_fill),)

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        if not self.cuts_volumes:
            return super().transform_batch(columns, draws)
        names, patches = volumes.fields_to_cut(columns, self.fields), []
        for position, drawn in enumerate(draws.uniform(self._draws_needed).tolist()):
            try:
                values = {name: columns[name][position] for name in names}
                own = volumes.SampleVolumes(values, self._channels)
                starts = self._starts(own.sides, drawn)
            except DataError as error:
                raise SampleError(position, str(error)) from None
            patches.append(own.patches(starts, self._size, self._fill, self._mask_fill, position))
        return columns | {name: [each[name] for each in patches] for name in names}


@register.transform("center_crop")
class CenterCrop(FixedCrop):
    """Cuts a part from the middle of each image or volume."""

    def _start(self, spare: int, draws: list[float], axis: int) -> int:
        return round(spare / 2) if spare >= 0 else -(-spare // 2)


@register.transform("random_crop")
class RandomCrop(FixedCrop):
    """Cuts a part from a random place of each image or volume.

    Args:
        padding: Gives every image a border so wide first, as is usual for CIFAR.
    """

    def __init__(
        self,
        size: CropSize,
        pad: bool = False,
        mask_fill: int = 0,
        fields: Fields = None,
        channels: volumes.Channels | None = None,
        fill: float = 0,
        padding: Count = 0,
    ) -> None:
        super().__init__(size, pad, mask_fill, fields, channels, fill)
        self._padding, self._draws_needed = padding, len(self._size)

    def _start(self, spare: int, draws: list[float], axis: int) -> int:
        return min(spare, 0) + int(draws[axis] * (abs(spare) + 1))


@register.transform("random_resized_crop")
class RandomResizedCrop(Geometric):
    """Cuts a part of random size and shape from each image, and resizes it.

    Args:
        size: The side of the result, or `[height, width]`.
        scale: The least and the most of the image's area to cut.
        ratio: The least and the most width over height.
        interpolation: As for `scale`.
        fields: By default the images and masks.
    """

    _ATTEMPTS = 10
    _draws_needed = 2 + 2 * _ATTEMPTS

    def __init__(
        self,
        size: Size,
        scale: Bounds = (0.08, 1.0),
        ratio: Bounds = (3 / 4, 4 / 3),
        fields: Fields = None,
        interpolation: Interpolation = "bilinear",
    ) -> None:
        require_rising(scale=scale, ratio=ratio)
        self._resize = Resize(*as_pair(size), interpolation)
        self._scale, self._ratio, self.fields = scale, ratio, fields

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        for wide, high in drawn_sides(height * width, self._scale, self._ratio, draws[2:]):
            if 0 < high <= height and 0 < wide <= width:
                top, left = int(draws[0] * (height - high + 1)), int(draws[1] * (width - wide + 1))
                return Crop(top, left, high, wide), self._resize
        narrowest, widest = self._ratio
        high = max(1, min(height, round(width / narrowest)))
        wide = max(1, min(width, round(height * widest)))
        return Crop((height - high) // 2, (width - wide) // 2, high, wide), self._resize


@register.transform("random_flip")
class RandomFlip(Geometric):
    """Mirrors images or volumes from left to right, at random.

    Args:
        p: The probability.
        vertical: Mirrors from top to bottom instead.
        depth: Mirrors a volume from front to back instead.
        fields: By default the images and masks.
    """

    _draws_needed = 1
    _shares_edits = False

    def __init__(
        self, p: Share = 0.5, vertical: bool = False, fields: Fields = None, depth: bool = False
    ) -> None:
        if vertical and depth:
            raise OptionError("vertical and depth are both set.\nUse a random_flip for each.")
        self._p, self.fields = p, fields
        self._axis_of_volume = 0 if depth else 1 if vertical else 2

    def _edits(self, height: int, width: int, draws: list[float]) -> tuple[Edit, ...]:
        return (Flip(self._axis_of_volume - 1),) if draws[0] < self._p else ()

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        if names := volumes.declared_among(columns, self.fields):
            chosen = (draws.uniform(1)[:, 0] < self._p).tolist()
            return columns | {
                name: volumes.flipped(columns[name], chosen, self._axis_of_volume) for name in names
            }
        if not self._axis_of_volume:
            raise OptionError("depth is for volumes.\nPut it after a crop with three sizes.")
        return super().transform_batch(columns, draws)
