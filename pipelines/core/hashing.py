"""Randomness as a pure function of keys.

Saved states point into orders made from these hashes, so their values must never change.
"""

import hashlib

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]

# The increment and the finaliser of SplitMix64.
_GAMMA = np.uint64(0x9E3779B97F4A7C15)
_FIRST, _SECOND = np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)
_27, _30, _31 = np.uint64(27), np.uint64(30), np.uint64(31)


def key_of(*parts: int | str) -> int:
    """A 64-bit key for a few numbers and names."""
    text = "\0".join(map(str, parts)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), "little")


def hashed(key: int | Keys, counters: NDArray[np.integer]) -> Keys:
    """An independent 64-bit value for each counter under a key. The two broadcast."""
    bits = (counters.astype(np.uint64) + np.uint64(1)) * _GAMMA + np.asarray(key, np.uint64)
    bits ^= bits >> _30
    bits *= _FIRST
    bits ^= bits >> _27
    bits *= _SECOND
    bits ^= bits >> _31
    return bits
