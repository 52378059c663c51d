"""The pictures and clips of a batch as arrays, for transforms that write into them."""

import numpy as np

from pipelines.core.columns import as_numbers, copied
from pipelines.core.deferred import realised
from pipelines.core.protocols import Array, Column, Columns
from pipelines.transforms.canvas import Canvas
from pipelines.transforms.field_choice import Fields, has_channels_first
from pipelines.transforms.visual_fields import has_planar_frames


def writable_photographs(columns: Columns, fields: Fields) -> Columns:
    names = Canvas(columns, fields).to_repaint()
    return {name: writable(each) for name, each in realised({n: columns[n] for n in names}).items()}


def writable(column: Column) -> Column:
    """The array of a batch belongs to the chain. Those in a list may be views of a shared one."""
    if isinstance(column, np.ndarray):
        return np.require(column, requirements="W")
    return [copied(as_numbers(each)) for each in column]


def channels_last(value: Array) -> Array:
    """A view of a picture as H x W x C, or of a clip as T x H x W x C."""
    is_planar = has_planar_frames(value) if value.ndim == 4 else has_channels_first(value)
    return np.moveaxis(value, -3, -1) if is_planar else np.atleast_3d(value)
