"""Makes pictures of one shape straight into their batch.

Each is copied while it is still in the processor's cache, and the next one reuses its memory.
"""

from pipelines.core import buffers
from pipelines.core.deferred import realised, realising
from pipelines.core.deferred_image import DeferredImage, holds_images
from pipelines.core.protocols import Array, Column, Columns


def realised_for_stacking(columns: Columns) -> Columns:
    """As `realised`, but a column of such pictures becomes one array."""
    for name, column in columns.items():
        if holds_images(column) and (batch := _stacked(name, column)) is not None:
            columns = {**columns, name: batch}
    return realised(columns)


def _stacked(name: str, pictures: Column) -> Array | None:
    """None if they are not all alike, which stacking then deals with."""
    shapes = {each.shape if type(each) is DeferredImage else None for each in pictures}
    if len(shapes) > 1 or (shape := shapes.pop()) is None:
        return None
    batch = None
    for position, picture in enumerate(pictures):
        with realising(picture, name, position):
            pixels = picture.realise()
        if batch is None:
            batch = buffers.empty((len(pictures), *shape), pixels.dtype.newbyteorder("="))
        if (pixels.shape, pixels.dtype) != (shape, batch.dtype):
            return None
        batch[position] = pixels
    return batch
