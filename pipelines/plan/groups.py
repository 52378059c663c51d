"""Splits that keep groups of samples whole. Saved states rely on these never changing."""

import numpy as np

from pipelines.core.hashing import key_of
from pipelines.core.protocols import Indices
from pipelines.plan.permutation import permute
from pipelines.plan.subsets import GOLDEN


def splits_of_groups(
    groups: Indices, classes: Indices | None, ends: list[float], seed: int | None
) -> Indices:
    """For each sample, the number of its split. `ends` are where the splits end, from 0 to 1.

    The groups of each class are laid end to end, shuffled unless `seed` is None, and each goes to
    the split in which it lies. Any that lie beyond the last get the next number.
    """
    sizes = np.bincount(groups)
    order = np.arange(len(sizes))
    if seed is not None:
        order = permute(order, len(sizes), key_of(seed, "groups"))
    of_group = np.zeros_like(sizes) if classes is None else _commonest(groups, classes)
    order = order[np.argsort(of_group[order], kind="stable")]
    own, size = of_group[order], sizes[order]
    totals = np.bincount(own, size)
    before = np.cumsum(size) - size - (np.cumsum(totals) - totals)[own]
    # Each class looks at another point of its groups, so that classes of one go to all splits.
    places = (before + size * ((own * GOLDEN + 0.5) % 1)) / np.maximum(totals[own], 1)
    splits = np.empty_like(sizes)
    splits[order] = np.searchsorted(ends, places, "right")
    if seed is not None:
        _leave_none_empty(splits, sizes, ends)
    return splits[groups]


def _commonest(groups: Indices, classes: Indices) -> Indices:
    """The class of each group."""
    width = int(classes.max()) + 1
    pairs, counts = np.unique(groups * width + classes, return_counts=True)
    pairs = pairs[np.lexsort((-counts, pairs // width))]
    present, firsts = np.unique(pairs // width, return_index=True)
    commonest = np.zeros(int(groups.max()) + 1, np.int64)
    commonest[present] = pairs[firsts] % width
    return commonest


def _leave_none_empty(splits: Indices, sizes: Indices, ends: list[float]) -> None:
    """A split that falls within one group gets the smallest of the split that has most."""
    for number in np.flatnonzero(np.diff(ends, prepend=0) > 0).tolist():
        counts = np.bincount(splits[sizes > 0], minlength=len(ends))
        if not counts[number] and counts.max() > 1:
            spare = np.flatnonzero((splits == counts.argmax()) & (sizes > 0))
            splits[spare[sizes[spare].argmin()]] = number
