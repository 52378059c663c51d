"""The pictures, clips and masks of a batch while a transform edits them, and what lies on them."""

from collections.abc import Callable
from typing import Any, TypeAlias

import numpy as np

from pipelines.components.options import OptionError
from pipelines.core.columns import as_numbers
from pipelines.core.declared import Mask, Plane
from pipelines.core.deferred import realising
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.deferred_video import DeferredVideo
from pipelines.core.edits import Edit
from pipelines.core.protocols import Array, Columns
from pipelines.core.tv_values import is_tv_mask
from pipelines.transforms import volumes
from pipelines.transforms.box_geometry import BoxFields, Move
from pipelines.transforms.field_choice import Fields, as_names, has_channels_first, is_mask
from pipelines.transforms.tv_geometry import moved_tv_fields, tv_fields
from pipelines.transforms.visual_fields import as_video, is_clip, visual_fields

Visual: TypeAlias = DeferredImage | DeferredVideo


class Canvas:
    def __init__(self, columns: Columns, fields: Fields) -> None:
        _refuse_volumes(columns, fields)
        self._columns, self._boxes, annotated = columns, BoxFields(columns), tv_fields(columns)
        rest = {
            name: [as_numbers(each).view(Mask) for each in own] if is_tv_mask(own[0]) else own
            for name, own in columns.items()
            if name not in annotated
        }
        names = visual_fields(rest, self._boxes.without(fields, annotated))
        self._values = {name: [_visual(name, each) for each in rest[name]] for name in names}
        # Boxes follow their picture. A field of masks, like any other, must be among `fields`.
        self._tv_fields = [
            name
            for name in annotated
            if fields is None or name in as_names(fields) or not is_tv_mask(columns[name][0])
        ]
        self._under_boxes = self._boxes.picture_among(names, fields, self._tv_fields)
        self._is_told, self._moves = fields is not None, list[Move]()

    def sizes(self, position: int) -> dict[str, tuple[int, int]]:
        return {name: values[position].size for name, values in self._values.items()}

    def photographs(self) -> list[str]:
        """The fields that are neither masks nor such as depth maps."""
        return [name for name, values in self._values.items() if not _is_plane(values[0])]

    def to_repaint(self) -> list[str]:
        """The photographs, or else what the transform's `fields` name, unless that is a mask."""
        firsts = {name: values[0] for name, values in self._values.items()}
        others = [name for name, first in firsts.items() if not getattr(first, "is_mask", False)]
        if names := (others if self._is_told else self.photographs() or others):
            return names
        raise OptionError("fields: there are only masks, whose classes have no colour.")

    def move(self, position: int, name: str, edits: tuple[Edit, ...]) -> None:
        """Call it for each sample in turn."""
        value = self._values[name][position]
        if name == self._under_boxes:
            self._moves.append(Move(value.size, edits))
        self._values[name][position] = value.then(*edits)

    def note(self, name: str, move: Move) -> None:
        """As `move`, for pixels that are moved in another way."""
        if name == self._under_boxes:
            self._moves.append(move)

    def repaint(self, position: int, name: str, paint: Callable[[Array], Array]) -> None:
        """`paint` gets the picture or each frame as H x W (x C), and must not write to it."""
        value = self._values[name][position]
        with realising(value, name, position):
            pixels = (
                np.asarray(value.realise()) if isinstance(value, DeferredVideo) else value.pixels()
            )
        if isinstance(value, DeferredImage):
            self._values[name][position] = value.with_pixels(paint(pixels))
        elif len(pixels):
            axis = 1 if value.channels_first else 3
            frames = np.stack(list(map(paint, np.moveaxis(pixels, axis, 3))))
            frames = np.moveaxis(frames, 3, axis)
            self._values[name][position] = DeferredVideo.of(frames, value.channels_first)

    def columns(self, repainted: list[str] | None = None) -> Columns:
        """With `repainted`, nothing has moved, and the other fields stay just as they were."""
        if repainted:
            return self._columns | {name: self._values[name] for name in repainted}
        columns = {**self._columns, **self._values}
        if self._moves and self._boxes.boxes:
            columns |= self._boxes.moved(self._moves)
        if self._moves and self._tv_fields:
            columns |= moved_tv_fields(columns, self._tv_fields, self._moves)
        return columns


def _refuse_volumes(columns: Columns, fields: Fields) -> None:
    if names := volumes.declared_among(columns, fields):
        raise OptionError(
            f'fields: "{names[0]}" is a volume, and this transform is for images.\n'
            "Volumes take crops of three sizes, random_flip, to_tensor and normalize."
        )


def _is_plane(value: Visual) -> bool:
    return isinstance(value, DeferredImage) and bool(value.is_mask or value.declared)


def _visual(name: str, value: Any) -> Visual:
    if isinstance(value, DeferredImage):
        return value
    if is_clip(value):
        return as_video(value)
    pixels = as_numbers(value)
    channels_first = has_channels_first(pixels)
    pixels = pixels.transpose(1, 2, 0) if channels_first else pixels
    image = DeferredImage(pixels.shape, lambda _: pixels, (), is_mask(name, pixels), channels_first)
    return image._replace(declared=type(value)) if isinstance(value, Plane) else image
