"""Searches sorted int64 tables that lie in files, and are too large to load.

A search is a generator that asks for bytes. So those of a batch run side by side, and each of
their few rounds is one call of the store.
"""

from collections.abc import Generator
from itertools import count
from typing import Any, TypeAlias, TypeVar

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.storage.store import RangeReader

T = TypeVar("T")

Request: TypeAlias = tuple[int, int, int]
"""A file's number, a start and a stop."""

_PAGE = 2048  # values
_MOST_PAGES_KEPT = 4096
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
        first = max(left, min(left + int(share * (right - left)), right - 1)) // _PAGE * _PAGE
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


class Searcher:
    """Keeps the pages that it has read, since windows of one block lead to the same ones."""

    def __init__(self, reader: RangeReader) -> None:
        self._reader = reader
        self._pages: dict[Request, bytes] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Searcher, (self._reader,)

    def run(self, searches: list[Generator[Request, bytes, T]]) -> list[T]:
        if len(self._pages) > _MOST_PAGES_KEPT:
            self._pages = {}
        results: dict[int, T] = {}
        pages, asking = self._pages, {at: next(search) for at, search in enumerate(searches)}
        while asking:
            if lacking := [each for each in set(asking.values()) if each not in pages]:
                answers = self._reader.gather(*np.array(lacking, np.int64).T)
                pages.update(zip(lacking, answers, strict=True))
            for at in list(asking):
                try:
                    while asking[at] in pages:
                        asking[at] = searches[at].send(pages[asking[at]])
                except StopIteration as end:
                    results[at] = end.value
                    del asking[at]
        return [results[at] for at in range(len(searches))]
