"""The `views` transform: several versions of each sample, from one decoding."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

from pipelines.components.configured import Configured
from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core import buffers
from pipelines.core.columns import as_numbers, copied, is_numeric, is_tensor, taken
from pipelines.core.declared import RAGGED, Copies, Frames, Plane, Volume, kind_of
from pipelines.core.deferred import holds_deferred, realised
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import SampleError, listed
from pipelines.core.protocols import BuiltIn, Column, Columns
from pipelines.core.steps import AmongPositions
from pipelines.core.tv_values import is_tv_mask
from pipelines.core.work import Work, work_of
from pipelines.transforms import volumes
from pipelines.transforms.box_geometry import BoxFields
from pipelines.transforms.chain import Link
from pipelines.transforms.draws import Draws
from pipelines.transforms.field_choice import (
    Fields,
    has_channels_first,
    is_mask,
    named_fields,
    numeric_fields,
)
from pipelines.transforms.geometry import PictureTransform
from pipelines.transforms.tv_geometry import FOR_EACH_BOX, tv_fields
from pipelines.transforms.undecoded import refuse_undecoded
from pipelines.transforms.visual_fields import visual_fields

# Pictures are kept at their full size until all their views are made, so a batch goes in parts.
_VALUES_AT_A_TIME = 32 << 20


class View(NamedTuple):
    copies: int
    transforms: dict[str, Configured]
    """By their keys below `transforms`, which their draws depend on."""


@register.transform("views")
class ViewMaker(BuiltIn):
    """Makes several augmented views of each sample, as SimCLR, DINO and FixMatch need.

    ```yaml
    transforms:
      views:
        weak: {transforms: {random_resized_crop: {size: 224}, random_flip: {}}}
        strong: {count: 2, transforms: {random_resized_crop: {size: 96}, rand_augment: {}}}
      to_tensor: {}
    ```

    Each key but `fields` names a view, with its own `transforms` and a `count` of copies (1). Here
    the batch has `weak` (B x 3 x 224 x 224) and `strong` (B x 2 x 3 x 96 x 96). `image` is gone
    unless a view has that name. The image is decoded once, and each copy has its own random draws.

    - A view may have any transform but `cache`, `pad` and `mixup`. Its transforms see only the
      fields that `views` takes.
    - The first of those becomes the view's field. The others become `weak_mask`, `weak_boxes`,
      `weak_labels` and so on, so a view called `image` has `image_mask`. A view with boxes must
      have a `count` of 1. A tuple's batch becomes a dict, unless a view is called `"0"`.
    - What runs before `views` is shared. For FixMatch with one crop, crop there and write `weak:
      {}`. Put `cache` there, and a `scale` so that large JPEGs are decoded at a reduced size.
    - Only `to_tensor`, `normalize`, `cast`, `select`, `mixup` and your own transforms of whole
      samples may follow. For copies of videos, volumes or depth maps, `to_tensor` and `normalize`
      belong inside the view too.
    - An override takes the full key: `transforms.views.weak.transforms.random_flip.p=0.2`.

    Args:
        fields: By default the images with their masks and boxes, or else the audio or the only
            array.
    """

    takes_deferred = True
    moves_pixels = True
    cacheable = False

    def __init__(self, fields: Fields = None, **views: View) -> None:
        self.fields, self.views = fields, views
        self._links = {
            name: [Link(key, each.instance) for key, each in view.transforms.items()]
            for name, view in views.items()
        }
        self.transforms = {key: t for view in views.values() for key, t in view.transforms.items()}
        made = [each.instance for each in self.transforms.values()]
        self.cuts_volumes: bool = any(map(cuts_volumes, made))
        self.work = max([Work.NATIVE, *map(work_of, made)])

    def transform_batch(self, columns: Columns, draws: Draws) -> Columns:
        names = self._viewed_fields(columns)
        parts: dict[str, list[Column]] = {}
        for positions in _parts(columns[names[0]]):
            with AmongPositions(positions):
                shared: Columns = {
                    name: _decoded(taken(columns[name], positions)) for name in names
                }
                for name, column in self._views_of(shared, draws.of(positions)):
                    parts.setdefault(name, []).append(column)
        rest = {name: column for name, column in columns.items() if name not in names}
        if twice := [name for name in parts if name in rest]:
            raise OptionError(f"{twice[0]} would replace the field of that name.\nRename the view.")
        return {name: _joined(each) for name, each in parts.items()} | rest

    def _viewed_fields(self, columns: Columns) -> list[str]:
        """The picture first, and then what lies on it."""
        boxes, annotated = BoxFields(columns), tv_fields(columns)
        if self.fields is not None:
            names = named_fields(columns, self.fields)
        elif self.cuts_volumes:
            names = sorted(volumes.fields_to_cut(columns, None), key=volumes.holds_classes)
        else:
            rest = {name: column for name, column in columns.items() if name not in annotated}
            masks = [name for name, column in rest.items() if is_tv_mask(column[0])]
            names = sorted(_usual_fields(rest), key=boxes.unlikeness_to_a_photograph) + masks
        if boxes.picture_among(names, self.fields, annotated):
            beside = [name for name in FOR_EACH_BOX if annotated and name in columns]
            names += [*boxes.boxes, *boxes.per_box, *annotated, *beside]
        return list(dict.fromkeys(names))

    def _views_of(self, shared: Columns, draws: Draws) -> Iterator[tuple[str, Column]]:
        lead = next(iter(shared))
        for name, (copies, _) in self.views.items():
            # The copies of a view go through its transforms as one batch.
            origins, own = np.repeat(np.arange(len(draws.indices)), copies), draws.times(copies)
            columns: Columns = {
                field: [_copy_of(column[at]) for at in origins] for field, column in shared.items()
            }
            with AmongPositions(origins):
                for link in self._links[name]:
                    columns = link(columns, own.named(link.name), len(origins))
                for field, column in columns.items():
                    new = name if field == lead else f"{name}_{field}"
                    yield new, column if copies == 1 else _folded(name, field, column, copies)


def cuts_volumes(transform: Any) -> bool:
    return isinstance(transform, PictureTransform | ViewMaker) and transform.cuts_volumes


def _usual_fields(columns: Columns) -> list[str]:
    """Pictures and masks. Without any: sound, or the only array."""
    arrays = [name for name, first in numeric_fields(columns, None).items() if first.ndim]
    deferred = [name for name, column in columns.items() if holds_deferred(column)]
    found = visual_fields(columns, None, required=False) or deferred
    if not found and len(arrays) != 1:
        refuse_undecoded(columns, list(columns))
        raise OptionError(
            f"fields: none of {listed(columns)} is plainly an image.\nName those to make views of."
        )
    return found or arrays


def _copy_of(value: Any) -> Any:
    """For a view's own use, since other people's transforms may work in place."""
    if type(value) is list:
        return list(map(_copy_of, value))
    return value.copy() if isinstance(value, Image.Image) else copied(value)


def _parts(column: Column) -> list[Any]:
    sizes = [math.prod(each.shape) if isinstance(each, DeferredImage) else 0 for each in column]
    edges = np.flatnonzero(np.diff(np.cumsum(sizes) // _VALUES_AT_A_TIME)) + 1
    return np.split(np.arange(len(column)), edges)


def _decoded(column: Column) -> list[Any]:
    """Pictures are decoded now. Of sound, clips and volumes, each view reads just its part."""
    values = list(column)
    for position, value in enumerate(values):
        if isinstance(value, DeferredImage):
            pixels = value.pixels().view()
            pixels.flags.writeable = False  # so that a transform that writes gets a copy
            values[position] = value.with_pixels(pixels)
    return values


def _folded(view: str, field: str, column: Column, copies: int) -> Column:
    """With the copies of each sample on an axis of their own, or else in a list."""
    column = realised({field: column})[field]
    first = as_numbers(column[0])
    if kind_of(first) in RAGGED:
        raise OptionError(
            f'{view}.count is {copies}, but "{field}" differs in length between the copies.\n'
            "Give each view a name of its own, or drop the boxes with select."
        )
    if not is_numeric(first) and not is_tensor(first):
        return [list(column[at : at + copies]) for at in range(0, len(column), copies)]
    if not isinstance(column, np.ndarray):
        values = [as_numbers(each) for each in column]
        groups = [values[at : at + copies] for at in range(0, len(values), copies)]
        for position, value in enumerate(values):
            if value.shape != values[position - position % copies].shape:
                raise SampleError(
                    position,
                    f'the copies of the view "{view}" differ in shape.\n'
                    "End its transforms with a crop or a scale to one size.",
                )
        return [_as_copies(field, group[0], _stacked(group)) for group in groups]
    batch: Column = _as_copies(field, first, column.reshape(-1, copies, *first.shape))
    return batch


def _stacked(values: list[Any]) -> Any:
    if is_tensor(values[0]):  # of a type that NumPy lacks
        import torch

        return torch.stack(values)
    return np.stack(values)


def _as_copies(field: str, first: Any, stacked: Any) -> Any:
    """Copies of a picture count as the frames of a clip, which `to_tensor` and `normalize` know."""
    if is_tensor(first):
        return stacked
    if not (is_mask(field, first) or isinstance(first, Plane | Volume)):
        if first.ndim == 2 and first.dtype == np.uint8:
            return stacked[..., None].view(Frames)
        if first.ndim == 3 and (has_channels_first(first) or first.shape[2] <= 4):
            return stacked.view(Frames)
    return np.asarray(stacked).view(Copies)


def _joined(parts: list[Column]) -> Column:
    if len(parts) == 1:
        return parts[0]
    arrays = [part for part in parts if isinstance(part, np.ndarray)]
    if len(arrays) < len(parts) or len({(each.shape[1:], each.dtype) for each in arrays}) > 1:
        return [value for part in parts for value in part]
    batch = buffers.empty((sum(map(len, arrays)), *arrays[0].shape[1:]), arrays[0].dtype)
    return np.concatenate(arrays, out=batch).view(type(arrays[0]))
