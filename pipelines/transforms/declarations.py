"""Keeps a field what it was declared to be, through transforms that make new arrays of it."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.declared import (
    RAGGED,
    Boxes,
    ConvertedBoxes,
    Declared,
    PaddedBoxes,
    PerBox,
    kind_of,
)
from pipelines.core.deferred import Kinds
from pipelines.core.deferred_image import DeferredImage
from pipelines.core.deferred_video import DeferredVideo
from pipelines.core.progress import notice
from pipelines.core.protocols import Adapter, BuiltIn, Column, Columns

LABELS = "labels"
"""Beside declared boxes, the field of this name belongs to them."""
_DEFERRED = DeferredImage, DeferredVideo


class Declarations:
    """Stands around one transform."""

    def __init__(self, name: str, transform: Any, takes_deferred: Kinds) -> None:
        self._name = name
        # Those of ours that know deferred pictures know declared arrays too, and may rename them.
        knows = isinstance(transform, BuiltIn) and issubclass(DeferredImage, takes_deferred)
        self._may_forget = not knows
        self._watches_boxes = not isinstance(transform, BuiltIn | Adapter)

    def kept_through(self, transformed: Callable[[Columns], Columns], columns: Columns) -> Columns:
        before = _declared_firsts(columns) if self._may_forget else {}
        size = _sides(columns) if before and self._watches_boxes else None
        stated = {
            name: first.copy() for name, first in before.items() if size and type(first) is Boxes
        }
        columns = transformed(columns)
        if stated and _sides(columns) not in (None, size):
            self._tell_if_left_behind(stated, columns)
        for name, first in before.items():
            if name in columns:
                columns = columns | {name: _declared_like(first, columns[name])}
        return _with_labels_declared(columns) if LABELS in columns else columns

    def _tell_if_left_behind(self, stated: dict[str, Any], columns: Columns) -> None:
        for name, boxes in stated.items():
            if name in columns and len(boxes) and np.array_equal(boxes, columns[name][0]):
                self._watches_boxes = False
                notice(
                    f'The transform "{self._name}" changes the size of "image", but not the boxes '
                    f'in "{name}".\nUnless it only pads below and to the right, move them too.',
                    any_rank=True,
                )


def _sides(columns: Columns) -> list[int] | None:
    """Of the first picture, wherever its channels are."""
    shape = getattr(columns["image"][0], "shape", None) if "image" in columns else None
    return [side for side in shape if side > 4] if shape else None


def _declared_firsts(columns: Columns) -> dict[str, Any]:
    firsts = {}
    for name, column in columns.items():
        if isinstance(column, list | Declared) and len(column):
            first = column[0]
            if first.declared if isinstance(first, _DEFERRED) else kind_of(first):
                firsts[name] = first
    return firsts


def _declared_like(first: Any, column: Column) -> Column:
    kind: Any = first.declared if isinstance(first, _DEFERRED) else type(first)
    if isinstance(column, np.ndarray):
        if kind in RAGGED:  # `pad` has made one array of them
            kind = None if kind is PerBox else PaddedBoxes
        is_fit = kind and is_numeric(column) and kind.fits(column.shape[1:])
        return column.view(kind) if is_fit else column
    empty = first[:0] if kind in RAGGED else None
    return [value if kind_of(value) else _declared(value, kind, empty) for value in column]


def _declared(value: Any, kind: type[Declared], empty: Any) -> Any:
    """`empty` stands for a list without items, which has neither their shape nor their type."""
    if type(value) is list and not value and empty is not None:
        return empty
    array = as_numbers(value)
    if not is_numeric(array) or not kind.fits(array.shape):
        return value
    if hasattr(value, "canvas_size"):  # torchvision's boxes
        kind = Boxes if value.format.name == "XYXY" else ConvertedBoxes
    return array.view(kind)


def _with_labels_declared(columns: Columns) -> Columns:
    labels = columns[LABELS]
    is_padded = f"{LABELS}_mask" in columns
    if is_padded or not any(map(_holds_boxes, columns.values())) or all(map(kind_of, labels)):
        return columns
    none = np.empty(0, np.int64).view(PerBox)
    return columns | {LABELS: [_declared(value, PerBox, none) for value in labels]}


def _holds_boxes(column: Column) -> bool:
    return type(column) is list and kind_of(column[0]) is Boxes
