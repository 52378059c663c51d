"""A keyed permutation of any size, computed only at the positions asked for.

Saved states point into these orders, so the values must never change.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from pipelines.core.hashing import Keys, hashed
from pipelines.core.protocols import Indices

# A Feistel network mixes poorly when its halves are tiny, and sorting is exactly uniform.
_SORTED_UP_TO = 1024
_ROUNDS = 6
_32 = np.uint64(32)


def permute(positions: Indices, size: int, key: int) -> Indices:
    """The values at `positions` of the permutation of 0..size-1 that `key` picks."""
    if size <= _SORTED_UP_TO:
        return np.argsort(hashed(key, np.arange(size)), kind="stable")[positions]
    # A near-square grid holds barely more than `size`, so few values need a second pass.
    width = math.isqrt(size - 1) + 1
    height = -(-size // width)
    round_keys = hashed(key, np.arange(_ROUNDS))
    limits = np.array([height, width] * (_ROUNDS // 2), np.uint64)
    rounds: list[Callable[[Indices], Keys]]
    if width < len(positions):  # a round has few inputs, so each is worked out once
        tables = _shifts(round_keys[:, None], limits[:, None], np.arange(width))
        rounds = [table.take for table in tables]
    else:
        rounds = [partial(_shifts, *each) for each in zip(round_keys, limits, strict=True)]
    values = _feistel(positions.astype(np.uint64), limits, rounds)
    outside = np.flatnonzero(values >= size)
    while len(outside):
        values[outside] = _feistel(values[outside], limits, rounds)
        outside = outside[values[outside] >= size]
    return values.view(np.int64)


def _shifts(key: Keys, limit: Keys, halves: Indices) -> Keys:
    """Each is below `limit`."""
    shifts = hashed(key, halves)
    shifts >>= _32
    shifts *= limit
    shifts >>= _32
    return shifts


def _feistel(values: Keys, limits: Keys, rounds: list[Callable[[Indices], Keys]]) -> Keys:
    width = limits[1]
    left = values // width
    right = values - left * width
    for limit, shifts_of in zip(limits, rounds, strict=True):
        shifted = shifts_of(right.view(np.int64))
        shifted += left
        # Modulo without a division: a difference below zero wraps round and loses.
        left, right = right, np.minimum(shifted, shifted - limit)
    joined: Keys = left * width + right
    return joined


def permute_each(positions: Indices, sizes: Indices, keys: Keys) -> Indices:
    """As `permute`, but each position has a size and a key of its own, and other values."""
    widths = np.ceil(np.sqrt(sizes)).astype(np.uint64)
    limits, values = sizes.astype(np.uint64), positions.astype(np.uint64)
    outside: Indices | slice = slice(None)
    while len(some := values[outside]):
        width, key = widths[outside], keys[outside]
        left, right = np.divmod(some, width)
        for number in range(4):
            shifted = left + ((hashed(key + np.uint64(number), right) >> _32) * width >> _32)
            left, right = right, np.minimum(shifted, shifted - width)
        values[outside] = left * width + right
        outside = np.flatnonzero(values >= limits)
    return values.view(np.int64)
