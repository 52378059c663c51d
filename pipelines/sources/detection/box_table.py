"""The boxes of all pictures, end to end in a few arrays."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from pipelines.core.context import Context
from pipelines.core.declared import has_area
from pipelines.core.errors import counted
from pipelines.core.protocols import Array, Indices

# Rounding puts many a box this share of its picture over the edge, which is worth no word.
_SLACK = 0.01


@dataclass(frozen=True)
class BoxTable:
    starts: Indices
    """Where each picture's rows start, and where those of the last end."""
    corners: Array
    per_box: dict[str, Array]

    @classmethod
    def of(
        cls, owners: Indices, size: int, corners: Array, per_box: dict[str, Array]
    ) -> "BoxTable":
        """`owners` has the number of each box's picture, or -1 for a box to leave out."""
        order = np.argsort(owners, kind="stable")
        starts = owners[order].searchsorted(np.arange(size + 1))
        order = order[starts[0] :]
        taken = {name: values[order] for name, values in per_box.items()}
        return cls(starts - starts[0], corners[order], taken)

    @property
    def counts(self) -> Indices:
        return np.diff(self.starts)

    def rows_of(self, picture: int) -> slice:
        return slice(self.starts.item(picture), self.starts.item(picture + 1))


def clipped(
    context: Context,
    corners: Array,
    sizes: Array,
    is_wanted: Array,
    clip: bool | None,
    place_of: Callable[[int], str],
) -> tuple[Array, Array]:
    """The boxes within their pictures, and which of those that are wanted still have an area.

    `sizes` has the width and height of each box's picture, or infinity where they are unknown.
    """
    if clip is False:
        return corners, is_wanted
    limits = np.tile(sizes, 2).astype(corners.dtype)
    inside = corners.clip(0, limits)
    is_left = has_area(inside)
    if clip is None:
        is_cut = is_wanted & is_left & (np.abs(inside - corners) > _SLACK * limits).any(axis=1)
        is_empty = is_wanted & ~is_left
        changes = {"cut to the image's edge": is_cut, "left out for want of an area": is_empty}
        found = [
            f"{counted(int(which.sum()), 'box', 'boxes')} {change}, first in "
            f"{place_of(int(which.argmax()))}"
            for change, which in changes.items()
            if which.any()
        ]
        if found:
            context.doubt(
                f"The annotations have {', and '.join(found)}.\nPass source.clip=true if that is "
                "right, or source.clip=false for the boxes as they are stated."
            )
    return inside, is_wanted & is_left
