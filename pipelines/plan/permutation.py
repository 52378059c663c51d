"""A keyed permutation of any size, computed only at the positions asked for.

Saved states point into these orders, so the values must never change.
"""

import math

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
    values = _feistel(positions.astype(np.uint64), height, width, round_keys)
    outside = np.flatnonzero(values >= size)
    while len(outside):
        values[outside] = _feistel(values[outside], height, width, round_keys)
        outside = outside[values[outside] >= size]
    return values.view(np.int64)


def _feistel(values: Keys, height: int, width: int, round_keys: Keys) -> Keys:
    left_size, right_size = np.uint64(height), np.uint64(width)
    left = values // right_size
    right = values - left * right_size
    for round_key in round_keys:
        shifted = hashed(int(round_key), right)
        shifted >>= _32
        shifted *= left_size
        shifted >>= _32
        shifted += left
        # Modulo without a division: a difference below zero wraps round and loses.
        left, right = right, np.minimum(shifted, shifted - left_size)
        left_size, right_size = right_size, left_size
    return left * right_size + right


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
