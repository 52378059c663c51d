"""Makes pictures of one shape straight into their batch.

Each is copied while it is still in the processor's cache, and the next one reuses its memory.
"""

from pipelines.core import buffers
from pipelines.core.deferred import array_of, realised
from pipelines.core.deferred_image import DeferredImage, holds_images
from pipelines.core.protocols import Column, Columns


def realised_for_stacking(columns: Columns) -> Columns:
    """As `realised`, but a column of such pictures becomes one array."""
    return {
        name: _stacked(name, column) if _are_alike(column) else realised({name: column})[name]
        for name, column in columns.items()
    }


def _are_alike(column: Column) -> bool:
    if not holds_images(column) or set(map(type, column)) != {DeferredImage}:
        return False
    return len({picture.shape for picture in column}) == 1


def _stacked(name: str, pictures: Column) -> Column:
    """A list after all if their types differ, which shows only once they are decoded."""
    arrays = (array_of(picture, name, position) for position, picture in enumerate(pictures))
    first = next(arrays)
    batch = buffers.empty((len(pictures), *first.shape), first.dtype)
    batch[0] = first
    for position, pixels in enumerate(arrays, 1):
        if pixels.dtype != batch.dtype:
            return [*batch[:position], pixels, *arrays]
        batch[position] = pixels
    return batch
