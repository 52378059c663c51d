"""What the ways of making batches have in common. `plan.py` is the one that counts samples."""

import zlib
from collections.abc import Callable, Iterator
from typing import NamedTuple, Protocol, TypeAlias

import numpy as np

from pipelines.core.hashing import key_of
from pipelines.core.protocols import Array, Indices, Tail
from pipelines.core.ranks import Placement
from pipelines.core.steps import Need, Step
from pipelines.plan.order import InOrder
from pipelines.plan.permutation import permute
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.tails import NO_RECUTS, Recuts

# Few enough to stay in the processor's cache.
_AT_A_TIME = 1 << 16


class Remainder(Protocol):
    """The steps of one rank from some point of an epoch to its end."""

    @property
    def steps(self) -> int:
        """The most that any rank has."""

    @property
    def tail(self) -> Tail: ...

    @property
    def recuts(self) -> Recuts: ...

    def __len__(self) -> int: ...

    def __iter__(self) -> Iterator[Step]: ...

    def blocks(self) -> Iterator[Need] | None:
        """What to fetch ahead, if that is more than each step's own samples."""

    def done_after(self, steps: int) -> int | None: ...


class EpochPlan(Protocol):
    layout: str | None

    def remaining(self, epoch: int, done: int = 0, recuts: Recuts = NO_RECUTS) -> Remainder: ...

    def delivered(self, epoch: int) -> int: ...


Planner: TypeAlias = Callable[[Placement, int], EpochPlan]
"""Makes the plan of a rank for an epoch."""


class LengthsName(NamedTuple):
    """Tells saved states by which lengths the batches were planned."""

    form: str
    table: Indices

    def of(self, samples: int | None = None) -> str:
        """As it would be with only so many."""
        lengths = np.ascontiguousarray(self.table[:, :samples], "<i8")
        return self.form.format(zlib.crc32(lengths.data))


class Batcher(NamedTuple):
    plan: Planner
    name: LengthsName | None = None
    is_fixed: bool = True
    """Whether one plan serves all epochs."""
    left_out: int = 0
    """How many bad samples no plan holds."""


class Measured(NamedTuple):
    """The samples of an epoch with their lengths."""

    indices: Indices
    laps: Indices | None
    lengths: Indices
    """Of the longest field."""
    shortest: Indices
    groups: Indices | None = None

    @classmethod
    def of(
        cls, selection: Selection, table: Indices, epoch: int, is_grouped: bool = False
    ) -> "Measured":
        """`table` has a row of the members' lengths for each field. -1 leaves a sample out.

        If it `is_grouped`, its last row has their groups.
        """
        indices, laps = selection.members.all(), None
        if not selection.is_fixed:
            parts = [selection.samples(epoch, each) for each in _in_parts(len(selection))]
            indices, laps = (np.concatenate(each) for each in zip(*parts, strict=True))
            table = table[:, selection.members.count_below(indices)]
        if table.min() < 0:
            kept = table[0] >= 0
            indices, table = indices[kept], table[:, kept]
            laps = None if laps is None else laps[kept]
        table, groups = (table[:-1], table[-1]) if is_grouped else (table, None)
        if len(table) == 1:
            return cls(indices, laps, table[0], table[0], groups)
        return cls(indices, laps, table.max(axis=0), table.min(axis=0), groups)

    def step(self, epoch: int, positions: Indices, repeats: Indices | None) -> Step:
        laps = None if self.laps is None else self.laps[positions]
        return Step(epoch, self.indices[positions], repeats, laps)


def epoch_key(settings: PlanSettings, epoch: int) -> int:
    """Without a shuffle, every epoch has the same batches."""
    return 0 if settings.order == InOrder() else key_of(settings.seed, epoch, "batches")


def by_class(classes: Array, key: int) -> Indices:
    """Positions sorted by class, and shuffled within each."""
    size = len(classes)
    shuffled = np.concatenate([permute(each, size, key) for each in _in_parts(size)])
    # NumPy sorts 16-bit numbers in linear time.
    narrow = classes.astype(np.min_scalar_type(classes.max()))
    return shuffled[np.argsort(narrow[shuffled], kind="stable")]


def _in_parts(size: int) -> Iterator[Indices]:
    return (np.arange(at, min(at + _AT_A_TIME, size)) for at in range(0, size, _AT_A_TIME))
