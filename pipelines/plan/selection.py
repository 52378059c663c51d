"""The samples that an epoch is made of, numbered from 0 for the order and the sharding."""

from typing import Any

import numpy as np

from pipelines.plan.subsets import Members
from pipelines.protocols import Indices, Source


class Selection:
    """A whole source, or some `members` of it. It has the `file_sizes` that sharding may need."""

    def __init__(self, source: Source, members: Members | None = None, name: str = "") -> None:
        self.source, self._members, self.name = source, members, name

    def __len__(self) -> int:
        return len(self.source if self._members is None else self._members)

    def samples(self, epoch: int, numbers: Indices) -> Indices:
        return numbers if self._members is None else self._members[numbers]

    def for_sharding(self) -> Any:
        if self._members is None:
            return self.source
        sizes = getattr(self.source, "file_sizes", None)
        if sizes is not None:
            sizes = np.diff(self._members.count_below(np.cumsum(sizes)), prepend=0)
        return Outline(len(self), sizes)


class Outline:
    """Stands in for a source where a sharding strategy divides something else."""

    def __init__(self, size: int, file_sizes: Indices | None = None) -> None:
        self._size = size
        if file_sizes is not None:
            self.file_sizes = file_sizes

    def __len__(self) -> int:
        return self._size
