"""The order in which an epoch goes through a run of samples.

Saved states hold an order's name and point into its values, so neither may ever change.
"""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from pipelines.core.hashing import key_of
from pipelines.core.protocols import Access, Indices
from pipelines.plan.lanes import InLanes
from pipelines.plan.permutation import permute


@dataclass(frozen=True)
class InOrder:
    access: ClassVar[Access] = "in order"

    def __str__(self) -> str:
        return "sequential"

    def arrange(self, positions: Indices, size: int, key: int) -> Indices:
        return positions


@dataclass(frozen=True)
class Shuffled:
    access: ClassVar[Access] = "scattered"

    def __str__(self) -> str:
        return "shuffled"

    def arrange(self, positions: Indices, size: int, key: int) -> Indices:
        return permute(positions, size, key)


@dataclass(frozen=True)
class BlockShuffled:
    """Shuffles runs of `block` consecutive samples, then mixes `window` runs at a time."""

    block: int
    window: int
    access: ClassVar[Access] = "in blocks"

    def __str__(self) -> str:
        return f"shuffle_block={self.block} shuffle_window={self.window}"

    def arrange(self, positions: Indices, size: int, key: int) -> Indices:
        span = self.block * self.window
        windows, mixed = np.divmod(positions, span)
        for window in np.unique(windows).tolist():
            inside, start = windows == window, window * span
            window_key = key_of(key, "window", window)
            mixed[inside] = start + permute(mixed[inside], min(span, size - start), window_key)

        blocks, offsets = np.divmod(mixed, self.block)
        whole_blocks = size // self.block
        whole = blocks < whole_blocks
        blocks[whole] = permute(blocks[whole], whole_blocks, key_of(key, "blocks"))
        # Turning the circle moves the blocks' edges, and the short last block, every epoch.
        turned: Indices = blocks * self.block + offsets + key_of(key, "turn") % size
        return turned % size


Order = InOrder | Shuffled | BlockShuffled | InLanes
