"""The samples that an epoch is made of, numbered from 0 for the order and the sharding."""

from typing import Any

import numpy as np

from pipelines.core.protocols import Indices
from pipelines.plan.lanes import InLanes
from pipelines.plan.order import Order
from pipelines.plan.subsets import Members

STAND_INS = 64


class Selection:
    """A whole source, or some `members` of it. `name` tells saved states which."""

    is_fixed = True
    """Whether every epoch has the same samples."""

    classes: str | None = None
    """Under `balance`, it tells saved states which sample is in which class."""

    def __init__(self, source: Any, members: Members | None = None, name: str = "") -> None:
        self.source, self._is_whole = source, members is None
        self.name = self.subset_name = name
        self.members = Members.first(len(source)) if members is None else members

    def __len__(self) -> int:
        return len(self.members)

    def count(self, epoch: int) -> int:
        """The samples of an epoch, which differ from its length where that counts rows."""
        return len(self)

    def samples(self, epoch: int, numbers: Indices) -> tuple[Indices, Indices | None]:
        """Their numbers in the source, and their laps if they can come more than once."""
        return numbers if self._is_whole else self.members[numbers], None

    def fitted(self, order: Order) -> Order:
        """The order in which the plan is to go through their numbers."""
        return order.among(self.members) if isinstance(order, InLanes) else order

    def stand_ins(self) -> Indices:
        """Samples to try in place of a batch in which all are bad."""
        return self.members.spread(STAND_INS)

    def for_sharding(self) -> Any:
        if self._is_whole:
            return self.source
        sizes = getattr(self.source, "file_sizes", None)
        if sizes is not None:
            sizes = np.diff(self.members.count_below(np.cumsum(sizes)), prepend=0)
        return SizeOnly(len(self), sizes)


class SizeOnly:
    """Stands in for a source where a sharding strategy divides something else."""

    def __init__(self, size: int, file_sizes: Indices | None = None) -> None:
        self._size = size
        if file_sizes is not None:
            self.file_sizes = file_sizes

    def __len__(self) -> int:
        return self._size
