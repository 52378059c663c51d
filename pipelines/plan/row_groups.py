"""Runs of samples that can only be read together, as Parquet's row groups can.

Saved states point into the order that `shuffled` gives, so its values must never change.
"""

import numpy as np

from pipelines.core.hashing import hashed, key_of
from pipelines.core.protocols import Indices
from pipelines.plan.permutation import permute, permute_each
from pipelines.plan.subsets import Members

LONGEST_RUN = 16
_LEAST_RUNS = 2048


class RowGroups:
    """`edges` are where each begins, and where the last one ends. Empty ones are left out."""

    def __init__(self, edges: Indices) -> None:
        self._edges = np.unique(edges)
        self._layouts: dict[int, tuple[Indices, Indices]] = {}

    @property
    def usual_size(self) -> int:
        """Of the group that the median sample is in."""
        sizes = np.sort(np.diff(self._edges))
        ends = np.cumsum(sizes)
        return int(sizes[ends.searchsorted(ends[-1] // 2)])

    def among(self, members: Members) -> "RowGroups | None":
        """By the positions of the members. None if those are samples of another source."""
        edges = members.count_below(self._edges)
        return RowGroups(edges) if edges[0] == 0 and edges[-1] == len(members) else None

    def within(self, ranges: list[range]) -> "RowGroups":
        """By the positions in these ranges, when they are laid end to end."""
        edges, size = [np.zeros(1, np.int64)], 0
        for part in ranges:
            first, stop = self._edges.searchsorted([part.start, part.stop]).tolist()
            edges.append(np.append(self._edges[first:stop], part.stop) - part.start + size)
            size += len(part)
        return RowGroups(np.concatenate(edges))

    def shuffled(self, places: Indices, key: int) -> Indices:
        """The samples at these places, when the groups are shuffled, and each one within."""
        order, ends = self._layouts.get(key) or self._lay_out(key)
        at = ends.searchsorted(places, "right")
        starts = self._edges[order[at]]
        sizes = self._edges[order[at] + 1] - starts
        keys = hashed(key_of(key, "rows"), starts)
        return starts + permute_each(places - ends[at] + sizes, sizes, keys)

    def _lay_out(self, key: int) -> tuple[Indices, Indices]:
        """The groups in their order under this key, and where each of them then ends.

        Of very many, neighbours stay together, or each would have its file's footer fetched.
        """
        sizes = np.diff(self._edges)
        run = min(max(1, len(sizes) // _LEAST_RUNS), LONGEST_RUN)
        runs = -(-len(sizes) // run)
        firsts = run * permute(np.arange(runs), runs, key_of(key, "row groups"))
        order = (firsts[:, None] + np.arange(run)).ravel()
        order = order[order < len(sizes)]
        layout = order, np.cumsum(sizes[order])
        # An epoch of a mix may lie across two laps.
        self._layouts = dict([*list(self._layouts.items())[-1:], (key, layout)])
        return layout
