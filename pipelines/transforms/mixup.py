"""The `mixup` transform: MixUp and CutMix, and the labels that go with them."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pipelines.components.options import NonNegative, OptionError, Positive, Share
from pipelines.components.registry import register
from pipelines.core import buffers
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import AnyBoxes, Plane
from pipelines.core.edits import as_type
from pipelines.core.errors import SampleError, suggest
from pipelines.core.protocols import Array, BuiltIn, Column, Columns
from pipelines.core.work import Work
from pipelines.transforms import volumes
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import (
    Fields,
    is_mask,
    numbers_of,
    numeric_fields,
)
from pipelines.transforms.photographs import channels_last
from pipelines.transforms.tv_geometry import tv_fields
from pipelines.transforms.visual_fields import visual_fields


@register.transform("mixup")
class Mixup(BuiltIn):
    """MixUp and CutMix: blends each sample with the one before it in the batch.

    ```yaml
    transforms:
      to_tensor: {}
      mixup: {alpha: 0.2, cutmix_alpha: 1.0, smoothing: 0.1, only: train}
    ```

    `label` becomes B x classes float32, which `cross_entropy` takes as it is. Its shares are those
    of the pixels, also where an edge cuts the rectangle off.

    - One share and one rectangle are drawn for a batch, so every sample weighs 1 in total. Unlike
      with other transforms, the result depends on the batch size and the ranks.
    - The repeats that pad a batch are never mixed into other samples.
    - Put it after `to_tensor`, since blended bytes are rounded. Masks and boxes are refused, and so
      are crops and flips after CutMix.
    - For a Dataset of tuples, such as torchvision's CIFAR10, write `{label: "1", classes: 10}`.

    Args:
        alpha: Of the beta distribution for MixUp. With neither alpha, it is 0.2.
        cutmix_alpha: The same for CutMix. With both, half the batches get each.
        p: The share of batches that are mixed. The others get labels of the same form.
        smoothing: Label smoothing, as in torch.
        classes: Their number, if the source has no classes or `remap` has changed them.
        label: The field of labels. Multi-hot vectors and the floats of a regression are mixed as
            they are.
        fields: By default the images and videos. MixUp takes any numbers.
    """

    work = Work.NATIVE
    cacheable = False

    def __init__(
        self,
        alpha: NonNegative | None = None,
        cutmix_alpha: NonNegative = 0,
        smoothing: Share = 0,
        p: Share = 1,
        classes: Positive | None = None,
        label: str = "label",
        fields: Fields = None,
    ) -> None:
        self._alpha = alpha if alpha is not None else 0 if cutmix_alpha else 0.2
        self.cutmix_alpha, self.smoothing, self._p = cutmix_alpha, smoothing, p
        self.label, self._fields = label, fields
        self._classes = classes
        self.source_classes: int | None = None

    def types_after(self, types: dict[str, object]) -> dict[str, object]:
        return {name: kind for name, kind in types.items() if name != self.label}

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        given = {name: _alike(name, columns[name]) for name in self._mixed_fields(columns)}
        targets = self._targets(columns)
        # Padding repeats take no part, and are their own partners.
        partners, real = np.arange(len(targets)), np.flatnonzero(draws.are_real)
        partners[real] = np.roll(real, 1)
        # One share for the batch, so that each sample weighs 1 in its two rows together.
        mix = self._drawn(next(draws.of([0]).generators()))
        mixed = {name: _room_for(values) for name, values in given.items()}
        for name, values in given.items():
            for out, own, other in zip(mixed[name], values, partners.tolist(), strict=True):
                share = mix(out, own, values[other])
        labels = share * targets + (1 - share) * targets[partners]
        return {**columns, **mixed, self.label: labels.astype(np.float32)}

    def _drawn(self, rng: np.random.Generator) -> Callable[[Array, Array, Array], float]:
        """It writes a sample, given its own values and its partner's, and returns its own share."""
        chance, kind, *place = rng.random(4).tolist()
        cuts = bool(self.cutmix_alpha) and (kind < 0.5 or not self._alpha)
        alpha = self.cutmix_alpha if cuts else self._alpha
        share = rng.beta(alpha, alpha) if alpha and chance < self._p else 1.0
        return partial(_paste, share, place) if cuts else partial(_blend, share)

    def _mixed_fields(self, columns: Columns) -> list[str]:
        firsts = numeric_fields(columns, None)
        if self._fields is not None:
            names = list(numeric_fields(columns, self._fields))
        elif placed := tv_fields(columns) + [n for n, v in firsts.items() if _is_placed(n, v)]:
            raise OptionError(
                f'fields: "{placed[0]}" lies on the image, and would not be mixed with it.\n'
                "Drop it with select, or name the fields to mix if that is meant."
            )
        else:
            names = volumes.declared_among(columns, None) or visual_fields(columns, None)
        if self.cutmix_alpha:
            if any(firsts[n].ndim not in (2, 3, 4) or volumes.is_volume(firsts[n]) for n in names):
                raise OptionError("cutmix_alpha is for images and clips.\nUse alpha alone.")
            if len({channels_last(firsts[name]).shape[-3:-1] for name in names}) > 1:
                raise OptionError(
                    f"fields: one label cannot match rectangles in {names}, which differ in size."
                    "\nName one of them."
                )
        return names

    def _targets(self, columns: Columns) -> Array:
        """One-hot for class numbers. Vectors, and the floats of a regression, stay as they are."""
        if self.label not in columns:
            raise OptionError(
                f'label: there is no field "{self.label}". {suggest(self.label, columns)}'
            )
        if not is_numeric(as_numbers(columns[self.label][0])):
            raise OptionError(
                f'label: "{self.label}" holds no numbers.\nNumber its classes with remap.'
            )
        labels = np.asarray(_alike(self.label, columns[self.label]))
        is_whole, classes = labels.dtype.kind != "f", self._classes or self.source_classes
        if is_whole and labels.shape[1:] == (1,) and (classes or 0) > 1:  # as Keras stores them
            labels = labels[:, 0]
        if labels.ndim == 1 and is_whole:
            labels = self._one_hot(labels, classes)
        elif cause := self._misfit(labels):
            raise OptionError(
                f'label: "{self.label}" {cause}.\nGive a class number and the option `classes`, a '
                "multi-hot vector, or floats without smoothing and classes."
            )
        smoothed: Array = labels * (1 - self.smoothing) + self.smoothing / labels.shape[-1]
        return smoothed.astype(np.float64)

    def _misfit(self, labels: Array) -> str | None:
        """Why they cannot be mixed as they are."""
        if labels.ndim == 1:
            return "holds floats" if self.smoothing or self._classes else None
        if labels.ndim > 2 or self._classes not in (None, labels.shape[1]):
            return f"has the shape {labels.shape[1:]}"
        if labels.dtype.kind != "f" and not np.isin(labels, (0, 1)).all():
            return "holds vectors of class numbers"
        return None

    def _one_hot(self, labels: Array, classes: int | None) -> Array:
        if not classes:
            raise OptionError(
                "classes is required, since the source does not name those of these labels.\n"
                "Give their number."
            )
        if (wrong := (labels < 0) | (labels >= classes)).any():
            raise SampleError(
                int(wrong.argmax()),
                f'"{self.label}" is {labels[wrong][0]}, but mixup has the classes 0 to '
                f"{classes - 1}.\nSet its option `classes`, or remap the labels.",
            )
        return np.asarray(labels[:, None] == np.arange(classes), np.float64)


def _is_placed(name: str, value: Array) -> bool:
    if volumes.is_volume(value):
        return volumes.holds_classes(name)
    is_plane = value.ndim > 1 and value.dtype != bool and is_mask(name, value)
    return is_plane or isinstance(value, AnyBoxes | Plane)


def _alike(name: str, column: Column) -> Column:
    if is_numeric(column):
        return column
    values = numbers_of(name, column)
    for position, value in enumerate(values):
        if value.shape != values[0].shape:
            raise SampleError(
                position,
                f'"{name}" has the shape {value.shape}, and {values[0].shape} elsewhere in the '
                "batch.\nPut mixup after the transforms that bring all to one size.",
            )
    return values


def _room_for(values: Column) -> Array:
    dtype = np.result_type(*{each.dtype for each in values})
    return buffers.empty((len(values), *values[0].shape), dtype)


def _blend(share: float, out: Array, own: Array, other: Array) -> float:
    if share == 1:
        out[...] = own
    elif out.dtype.kind == "f":
        np.multiply(own, share, out=out)
        out += other * (1 - share)
    else:
        out[...] = as_type(own * np.float32(share) + other * np.float32(1 - share), out.dtype)
    return share


def _paste(share: float, place: list[float], out: Array, own: Array, other: Array) -> float:
    """Gives the share of the pixels that stay, since the rectangle is cut off at the edges."""
    out[...] = own
    pixels, part = channels_last(out), []
    height, width = pixels.shape[-3:-1]
    for side, draw in zip((height, width), place, strict=True):
        middle, half = int(draw * side), int(0.5 * math.sqrt(1 - share) * side)
        part.append(slice(max(0, middle - half), min(side, middle + half)))
    rows, across = part
    pixels[..., rows, across, :] = channels_last(other)[..., rows, across, :]
    return float(1 - math.prod(each.stop - each.start for each in part) / (height * width))
