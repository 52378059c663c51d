"""The `boxes` decoder, and `per_box` for what belongs to the boxes."""

import json
from typing import Any, Literal

import numpy as np
from PIL import Image

from pipelines.components.options import OptionError
from pipelines.components.registry import register
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import Boxes, PerBox, kind_of
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.errors import DataError, quoted, suggest
from pipelines.core.protocols import Array, BuiltIn, Sample
from pipelines.core.work import Work

BoxFormat = Literal["xyxy", "xywh", "cxcywh"]

# A box may hang over the edge of its picture, but no share of the picture comes near this.
_LARGEST_SHARE = 3


@register.decoder("boxes")
class BoxDecoder(BuiltIn):
    """Bounding boxes, as N x 4 float32, xyxy in pixels. They follow their image's crops and flips.

    ```yaml
    source: {type: jsonl, path: scenes.jsonl}
    # {"image": "7.jpg", "objects": [{"bbox": [4, 4, 12, 8], "name": "dog", "area": 71.5}]}
    decode:
      image: {}
      boxes: {from: objects.bbox, format: xywh}
      labels: {type: value, from: objects.name}
      area: {type: per_box, from: objects.area, dtype: float32}
    transforms:
      remap: {fields: labels, values: [cat, dog]}
    ```

    A value is a list of boxes, a single box, or either as JSON text. An empty cell has no boxes. A
    negative width or height, or pixels where `relative` is set, make a bad sample. A field called
    `labels` belongs to the boxes, and may hold text.

    Args:
        format: How they are stored: two corners, the top left corner and the size, or the centre
            and the size.
        relative: `true` if the numbers are fractions of the image's size. Unless it is set, boxes
            that all lie within one pixel are refused.
        image: The field with the image of relative boxes. Its entry must come first.
    """

    work = Work.LIGHT
    takes_values = True

    def __init__(
        self, format: BoxFormat = "xyxy", relative: bool | None = None, image: str = "image"
    ) -> None:
        self._format, self._relative, self._image = format, relative, image

    def __call__(self, value: Any, sample: Sample) -> Array:
        if kind_of(value) is Boxes:  # from a source that knows its own format
            declared: Array = value
            return declared
        stated = _rows_of_four(_parsed(value, "boxes"))
        corners = as_corners(stated, self._format)
        if len(stated):
            self._check(stated, corners)
        if self._relative:
            height, width = self._size_of_picture(sample)
            corners = corners * (width, height, width, height)
        return corners.astype(np.float32).view(Boxes)

    def _check(self, stated: Array, corners: Array) -> None:
        def refuse(wrong: Array, cause: str) -> None:
            if wrong.any():
                at = int(wrong.any(axis=1).argmax())
                shown = ", ".join(f"{number:g}" for number in stated[at])
                raise DataError(f"box {at} is [{shown}], {cause}")

        refuse(
            ~np.isfinite(stated), "which is no place.\nCorrect it, or pass loader.on_error=skip."
        )
        refuse(
            corners[:, 2:] < corners[:, :2],
            f"which as {self._format} has a negative width or height.\nSet the decoder's `format` "
            "to what the numbers are: xyxy, xywh (as in COCO) or cxcywh (as in YOLO).",
        )
        if self._relative:
            refuse(
                np.abs(stated) > _LARGEST_SHARE,
                "which are no shares of the image's size.\nIf they are pixels, set the decoder's "
                "`relative` to false.",
            )
        elif self._relative is None and stated.max() <= 1:
            refuse(
                stated % 1 > 0,
                "which lies within one pixel.\nSet the decoder's `relative` to true if these are "
                "shares of the image's size, or else to false.",
            )

    def _size_of_picture(self, sample: Sample) -> tuple[int, int]:
        if self._image not in sample:
            raise OptionError(
                f'image: relative boxes need their image, and there is no field "{self._image}". '
                f"{suggest(self._image, sample)}\nName its field, and put its entry first."
            )
        picture = sample[self._image]
        if isinstance(picture, DeferredImage):
            return picture.size
        if isinstance(picture, Image.Image):
            return picture.height, picture.width
        shape: Any = getattr(picture, "shape", ())
        if len(shape) not in (2, 3):
            raise OptionError(
                f'image: relative boxes need their image, but "{self._image}" holds '
                f"{type(picture).__name__}.\nDecode it in an entry before that of the boxes."
            )
        height, width = shape[1:] if len(shape) == 3 and shape[0] <= 4 < shape[2] else shape[:2]
        return height, width


@register.decoder("per_box")
class PerBoxDecoder(BuiltIn):
    """A number or an array for each box, such as its area. It is dropped with its box.

    A value is a list, or a list as JSON text.

    Args:
        dtype: Its type. Give it for fractions, since an empty list cannot show its type.
    """

    work = Work.LIGHT
    takes_values = True

    def __init__(self, dtype: Literal["int64", "float32", "bool"] | None = None) -> None:
        self._dtype = dtype

    def __call__(self, value: Any) -> Array:
        items = _parsed(value, "items")
        array = as_numbers(items)
        if not is_numeric(array):
            raise DataError(
                f"{quoted(repr(items))} is no list of numbers.\nFor the names of classes, make a "
                "field called `labels` with the decoder `value`, and number them with `remap`."
            )
        array = np.atleast_1d(array)
        usual = array.dtype if array.size else np.int64
        converted: Array = array.astype(self._dtype or usual)
        if converted.dtype.kind != "f" and (converted != array).any():
            raise DataError(
                f"{quoted(repr(items))} holds what {self._dtype} cannot.\n"
                "Set the decoder's `dtype` to float32."
            )
        return converted.view(PerBox)


def as_corners(boxes: Array, format: BoxFormat) -> Array:
    if format == "xyxy":
        return boxes
    start = boxes[:, :2] - boxes[:, 2:] / 2 if format == "cxcywh" else boxes[:, :2]
    return np.concatenate([start, start + boxes[:, 2:]], axis=1)


def _parsed(value: Any, what: str) -> Any:
    """A table's cell holds a list as JSON text, or nothing for an empty one."""
    if isinstance(value, str):
        try:
            value = json.loads(value.strip() or "[]")
        except ValueError:
            raise DataError(
                f"{quoted(value)} is no JSON.\nWrite {what} as a list in square brackets. For the "
                "path of a JSON file, put an entry with the decoder `json` before this one."
            ) from None
    if value is None:
        raise DataError(
            f"its {what} are null.\nGive an empty list where there are none, or leave such samples "
            "out with subset.where or loader.on_error=skip."
        )
    return value


def _rows_of_four(value: Any) -> Array:
    try:
        rows = np.array(as_numbers(value), np.float64)
    except (TypeError, ValueError):
        rows = np.zeros(())
    if rows.shape in ((0,), (4,)) or rows.shape[1:] == (4,):
        return rows.reshape(-1, 4)
    raise DataError(
        f"{quoted(repr(value))} is no list of boxes of four numbers each.\nIf they lie within "
        "records, name their key as in `from: objects.bbox`."
    )
