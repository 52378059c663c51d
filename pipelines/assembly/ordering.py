"""The order that the loader's settings ask for."""

from dataclasses import replace

import numpy as np

from pipelines.config.settings import LoaderSettings
from pipelines.plan.blocks import SampleBlocks
from pipelines.plan.lanes import InLanes
from pipelines.plan.order import BlockShuffled, InOrder, Order, Shuffled
from pipelines.plan.row_groups import RowGroups
from pipelines.sources.resolved import ResolvedSource

# Saved states hold the size of a block, so this must never change.
_ASSUMED_SAMPLE_BYTES = 4096


def order_of(options: LoaderSettings, split: str) -> Order:
    is_shuffled = split == "train" if options.shuffle == "auto" else options.shuffle
    if not is_shuffled:
        return InOrder()
    if options.shuffle_block is None:
        return Shuffled()
    if options.shuffle_block == "auto":
        return InLanes()
    return BlockShuffled(options.shuffle_block, options.shuffle_window)


def fitted_to(source: ResolvedSource, order: Order) -> Order:
    """With blocks of the right size for the data, if they were left to us."""
    if not isinstance(order, InLanes) or source.capabilities.is_stream:
        return order
    # Or a source that is added for a later stage would change the order so far.
    is_first = source.instance.first_weights if source.capabilities.is_mix else [True]
    parts = list(zip(source.parts, map(bool, is_first), strict=True))
    if in_runs := [part for part, first in parts if first and not is_a_file_each(part)]:
        order = InLanes.for_data(sum(part.size for part in in_runs), sum(map(_bytes_of, in_runs)))
    row_groups: dict[bool, tuple[RowGroups, ...]] = {True: (), False: ()}
    for start, (part, first) in zip(source.part_starts, parts, strict=False):
        if part.size and (in_runs or not first) and (sizes := part.row_group_sizes) is not None:
            row_groups[first] += (RowGroups(start + np.cumsum([0, *sizes])),)
    return replace(order, row_groups=row_groups[True], later_row_groups=row_groups[False])


def blocks_of(source: ResolvedSource) -> SampleBlocks:
    """Its row groups, or else the blocks that `shuffle_block=auto` would cut."""
    starts = []
    for first, part in zip(source.part_starts, source.parts, strict=False):
        if (sizes := part.row_group_sizes) is not None:
            starts.append(first + (np.cumsum(sizes) - sizes)[sizes > 0])
        else:
            block = InLanes.for_data(part.size, _bytes_of(part)).block
            starts.append(first + np.arange(0, part.size, block))
    return SampleBlocks(np.concatenate(starts), sum(map(_bytes_of, source.parts)) / source.size)


def is_a_file_each(source: ResolvedSource) -> bool:
    """Neighbours are then no cheaper to read than any others."""
    sizes = getattr(source.instance, "file_sizes", None)
    return sizes is not None and len(sizes) >= source.size


def _bytes_of(source: ResolvedSource) -> int:
    known = source.facts.get("bytes")
    return known if isinstance(known, int) else source.size * _ASSUMED_SAMPLE_BYTES
