"""Searches sorted int64 tables that lie in files, and are too large to load.

A search is a generator that asks for bytes. So those of a batch run side by side, and each of
their few rounds is one call of the store.
"""

from collections.abc import Generator
from itertools import count
from typing import TypeAlias, TypeVar

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.storage.store import RangeReader

T = TypeVar("T")

Request: TypeAlias = tuple[int, int, int]
"""A file's number, a start and a stop."""

_PAGE = 512  # values
_GUESSES_BEFORE_HALVING = 4


def values_between(
    file: int, offset: int, size: int, largest: int, wanted: range
) -> Generator[Request, bytes, tuple[int, Indices]]:
    """How many of the `size` values at `offset` lie below `wanted`, and those within it."""

    def page(first: int) -> Generator[Request, bytes, Indices]:
        raw = yield file, offset + 8 * first, offset + 8 * min(first + _PAGE, size)
        return np.frombuffer(raw, "<i8")

    left, right, low, high = 0, size, 0, largest
    for attempt in count():
        # Guessing takes three or four rounds where documents are alike, and halving bounds it.
        halves = attempt >= _GUESSES_BEFORE_HALVING and attempt % 2 == 0
        share = 0.5 if halves else (wanted.start - low) / max(1, high - low)
        first = max(left, min(left + int(share * (right - left)) - _PAGE // 2, right - _PAGE))
        values = yield from page(first)
        below = int(values.searchsorted(wanted.start))
        if below == 0 and first > left:
            right, high = first, int(values[0])
        elif below == len(values) and first + below < right:
            left, low = first + below, int(values[-1])
        else:
            break
    while first + len(values) < size and values[-1] < wanted.stop:
        values = np.append(values, (yield from page(first + len(values))))
    return first + below, values[below : values.searchsorted(wanted.stop)]


def answered(reader: RangeReader, searches: list[Generator[Request, bytes, T]]) -> list[T]:
    results: dict[int, T] = {}
    asking = {at: next(search) for at, search in enumerate(searches)}
    while asking:
        answers = reader.gather(*np.array(list(asking.values()), np.int64).T)
        for at, answer in zip(list(asking), answers, strict=True):
            try:
                asking[at] = searches[at].send(answer)
            except StopIteration as end:
                results[at] = end.value
                del asking[at]
    return [results[at] for at in range(len(searches))]
