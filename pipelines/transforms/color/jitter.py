"""`color_jitter`, `random_grayscale` and `random_solarize`."""

from functools import partial
from typing import Annotated, TypeAlias

import pydantic

from pipelines.components.options import NonNegative, OptionError, Share
from pipelines.components.registry import register
from pipelines.transforms.color.operations import applied, enhance, grayscale, solarize, turn_hue
from pipelines.transforms.color.recoloring import Paint, Recoloring
from pipelines.transforms.field_choice import Fields
from pipelines.transforms.geometry import between, require_rising

Turns: TypeAlias = Annotated[float, pydantic.Field(ge=-0.5, le=0.5)]
Spread: TypeAlias = NonNegative | tuple[NonNegative, NonNegative] | None


@register.transform("color_jitter")
class ColorJitter(Recoloring):
    """Changes brightness, contrast, saturation and hue at random, in a random order.

    Like `random_grayscale` and `random_solarize`, it gives the pixels that torchvision gives on PIL
    images. These and `rand_augment` run on threads, and take only 8-bit images with 1 or 3
    channels, also straight after `to_tensor`.

    Args:
        brightness: `0.4` draws a factor from 0.6 to 1.4. Or give the least and the most.
        contrast: Likewise.
        saturation: Likewise.
        hue: `0.1` draws a shift from -0.1 to 0.1 of the colour circle. Or give the least and the
            most.
        p: The probability, in place of torchvision's `RandomApply`.
        fields: By default the images. Masks and depth maps keep their values.
    """

    _draws_needed = 9

    def __init__(
        self,
        brightness: Spread = None,
        contrast: Spread = None,
        saturation: Spread = None,
        hue: Turns | tuple[Turns, Turns] | None = None,
        p: Share = 1.0,
        fields: Fields = None,
    ) -> None:
        spreads = {"brightness": brightness, "contrast": contrast, "saturation": saturation}
        self._bounds = {
            name: each if isinstance(each, tuple) else (max(0, 1 - each), 1 + each)
            for name, each in spreads.items()
            if each
        }
        if hue:
            self._bounds["hue"] = hue if isinstance(hue, tuple) else (-hue, hue)
        if brightness is contrast is saturation is hue is None:
            raise OptionError(
                "brightness, contrast, saturation and hue are all left out, so nothing would "
                "change.\nGive some, such as brightness=0.4."
            )
        require_rising(**self._bounds)
        self._p, self.fields = p, fields

    def _paint(self, draws: list[float]) -> Paint:
        drawn = zip(draws[4:], self._bounds.items(), draws[:4], strict=False)
        amounts = [(name, between(bounds, draw)) for _, (name, bounds), draw in sorted(drawn)]
        return partial(
            applied,
            [turn_hue(each) if name == "hue" else enhance(name, each) for name, each in amounts],
        )


@register.transform("random_grayscale")
class RandomGrayscale(Recoloring):
    """Makes images grey at random. They keep their three channels.

    Args:
        p: The probability.
        fields: By default the images.
    """

    _draws_needed = 1

    def __init__(self, p: Share = 0.1, fields: Fields = None) -> None:
        self._p, self.fields = p, fields

    def _paint(self, draws: list[float]) -> Paint:
        return partial(applied, [grayscale])


@register.transform("random_solarize")
class RandomSolarize(Recoloring):
    """Inverts the bright pixels of images at random.

    Args:
        threshold: The level, of 255, from which pixels are inverted.
        p: The probability.
        fields: By default the images.
    """

    _draws_needed = 1

    def __init__(
        self,
        threshold: Annotated[int, pydantic.Field(ge=0, le=256)] = 128,
        p: Share = 0.5,
        fields: Fields = None,
    ) -> None:
        self._threshold, self._p, self.fields = threshold, p, fields

    def _paint(self, draws: list[float]) -> Paint:
        return partial(applied, [solarize(self._threshold)])
