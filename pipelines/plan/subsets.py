"""Which samples of a source belong to a split. Saved states rely on these never changing."""

import hashlib
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from pipelines.core.hashing import key_of
from pipelines.core.protocols import Array, Indices
from pipelines.plan.permutation import permute

# Beyond this many samples, runs of neighbours stay together, so that the list of them stays short.
_MOST_RUNS = 1 << 22
GOLDEN = 0.6180339887498949


class Members:
    """Some samples of a source, in its order: `size` of them, in runs that begin at `starts`."""

    def __init__(self, starts: Indices, run: int, size: int) -> None:
        self._starts, self._run, self._size = starts, run, size

    @classmethod
    def first(cls, size: int) -> "Members":
        return cls(np.zeros(1, np.int64), max(1, size), size)

    @classmethod
    def listed(cls, numbers: Indices) -> "Members":
        return cls(numbers, 1, len(numbers))

    @classmethod
    def between(cls, numbers: range) -> "Members":
        return cls.first(len(numbers)).shifted(numbers.start)

    def __len__(self) -> int:
        return self._size

    def __getitem__(self, positions: Indices) -> Indices:
        if len(self._starts) == 1:
            return positions + int(self._starts[0])
        runs, offsets = np.divmod(positions, self._run)
        return self._starts[runs] + offsets

    def limited(self, limit: int | None) -> "Members":
        return Members(self._starts, self._run, min(self._size, limit or self._size))

    def shifted(self, offset: int) -> "Members":
        return Members(self._starts + offset, self._run, self._size)

    def all(self) -> Indices:
        return self[np.arange(self._size)]

    def spread(self, count: int) -> Indices:
        """About so many, at even distances."""
        return self[np.arange(0, self._size, max(1, self._size // count))]

    def digest(self) -> str:
        starts = self._starts[: -(-self._size // self._run)].astype("<i8")
        return hashlib.sha256(starts.tobytes() + b"%d %d" % (self._run, self._size)).hexdigest()

    def holds(self, numbers: Indices) -> Array:
        return self.count_below(numbers + 1) > self.count_below(numbers)

    def count_below(self, numbers: Indices) -> Indices:
        runs = np.maximum(self._starts.searchsorted(numbers) - 1, 0)
        within = np.clip(numbers - self._starts[runs], 0, self._run)
        counts: Indices = np.minimum(runs * self._run + within, self._size)
        return counts


class JoinedMembers(Members):
    """Those of several sources that lie end to end, without a list of them all."""

    def __init__(self, groups: list[Members], size: int | None = None) -> None:
        self._groups = groups
        self._offsets = np.cumsum([0, *map(len, groups)])
        self._firsts = np.concatenate([group[np.zeros(1, np.int64)] for group in groups])
        self._size = int(self._offsets[-1]) if size is None else size

    def __getitem__(self, positions: Indices) -> Indices:
        numbers = np.empty_like(positions)
        for group, at in _grouped(self._offsets, positions):
            numbers[at] = self._groups[group][positions[at] - self._offsets[group]]
        return numbers

    def limited(self, limit: int | None) -> Members:
        return JoinedMembers(self._groups, min(self._size, limit or self._size))

    def digest(self) -> str:
        digests = [group.digest() for group in self._groups]
        return hashlib.sha256(f"{digests} {self._size}".encode()).hexdigest()

    def count_below(self, numbers: Indices) -> Indices:
        counts = np.empty_like(numbers)
        for group, at in _grouped(self._firsts, numbers):
            counts[at] = self._offsets[group] + self._groups[group].count_below(numbers[at])
        return np.minimum(counts, self._size)


class SubsetName(NamedTuple):
    """For saved states. What is found by reading counts by its result."""

    settings: str = ""
    by_result: bool = False

    def of(self, parts: list[Members]) -> str:
        if not self.by_result:
            return self.settings
        return f"{self.settings} kept={key_of(*(each.digest() for each in parts)) >> 16:012x}"


def _grouped(starts: Indices, values: Indices) -> Iterator[tuple[int, Indices]]:
    """Each range that begins at one of `starts` and has some values, with where those are."""
    ranges = np.maximum(starts.searchsorted(values, "right") - 1, 0)
    order = np.argsort(ranges, kind="stable")
    for at in np.split(order, np.flatnonzero(np.diff(ranges[order])) + 1):
        if len(at):
            yield int(ranges[at[0]]), at


def split(size: int, span: tuple[float, float], seed: int) -> Members:
    run = -(-size // _MOST_RUNS)
    runs = -(-size // run)
    first, last = (round(edge * runs) for edge in span)
    starts = np.sort(permute(np.arange(first, last), runs, key_of(seed, "subset"))) * run
    overhang = max(0, int(starts[-1]) + run - size) if len(starts) else 0
    return Members(starts, run, len(starts) * run - overhang)


def split_by_class(
    classes: Indices, span: tuple[float, float], seed: int, limit: int | None
) -> Members:
    """Takes that span of each class, to within a sample. So does `limit`."""
    shuffled = permute(np.arange(len(classes)), len(classes), key_of(seed, "subset"))
    by_class = shuffled[np.argsort(classes[shuffled], kind="stable")]
    counts = np.bincount(classes)
    ends = np.cumsum(counts)
    # Each class rounds at another point, so that classes of one sample go to all splits.
    rounding = (np.arange(len(counts)) * GOLDEN + 0.5) % 1
    first, last = (np.floor(edge * counts + rounding).astype(np.int64) for edge in span)
    taken = last - first
    if limit and limit < taken.sum():
        taken = np.diff(np.cumsum(taken) * limit // taken.sum(), prepend=0)
    ranks = np.arange(len(classes)) - np.repeat(ends - counts + first, counts)
    return Members.listed(np.sort(by_class[(ranks >= 0) & (ranks < np.repeat(taken, counts))]))
