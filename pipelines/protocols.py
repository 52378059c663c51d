"""What the floors agree on: sources, transforms and the values that pass between them."""

import inspect
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Column: TypeAlias = Array | list[Any]
"""One field of a batch: an array whose first axis is the sample, or a list of values."""
Columns: TypeAlias = dict[str, Column]
Sample: TypeAlias = dict[str, Any]
Tail: TypeAlias = Literal["even", "pad", "drop", "uneven"]
Mode: TypeAlias = Literal["auto", "thread", "process"]


class Source(Protocol):
    """Samples by number. The same number always gives the same sample.

    Optional members are listed in docs/plugins.md.
    """

    def __len__(self) -> int: ...

    def read(self, indices: Indices) -> Columns: ...


class Sharding(Protocol):
    """Divides a source: for each rank, the ranges of sample numbers that it reads."""

    def shares(self, source: Source, world_size: int) -> list[list[range]]: ...


class Step(NamedTuple):
    """One batch of the plan, before anything is read."""

    epoch: int
    indices: Indices
    repeats: Indices | None
    """Where the plan pads: 0 for a real sample, n for its n-th repeat as filling."""


class Work(IntEnum):
    """What a built-in component spends its time on. A pipeline is its greatest value."""

    LIGHT = 0
    """Over in microseconds, or holds the GIL and costs as much to send as to redo."""
    NATIVE = 1
    """Long calls that release the GIL."""
    WAITING = 2
    """Sleeps on I/O."""
    UNKNOWN = 3
    """Anything: it may hold the GIL, and may not be safe on threads."""


def work_of(component: object) -> Work:
    # Statically: a wrapper that forwards attributes does more than what it wraps.
    declared = inspect.getattr_static(component, "work", None)
    return declared if isinstance(declared, Work) else Work.UNKNOWN


@dataclass(frozen=True)
class Context:
    """The settings of a run, passed to a component that has a parameter of this type."""

    split: str
    cache_dir: Path
    progress: bool
    skips_bad_samples: bool = False
    scattered: bool = False
    """Whether neighbouring samples are read far apart in time, as under a full shuffle."""
