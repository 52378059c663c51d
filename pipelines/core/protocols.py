"""What the floors agree on: sources, transforms and the values that pass between them."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

from pipelines.core.hashing import Keys, hashed, key_of

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Column: TypeAlias = Array | list[Any]
"""One field of a batch: an array whose first axis is the sample, or a list of values."""
Columns: TypeAlias = dict[str, Column]
Sample: TypeAlias = dict[str, Any]
Tail: TypeAlias = Literal["even", "pad", "drop", "uneven"]
Access: TypeAlias = Literal["in order", "in blocks", "scattered"]
Mode: TypeAlias = Literal["auto", "thread", "process"]

_NO_REPEATS = np.zeros(1, np.int64)


class Source(Protocol):
    """Samples by number. The same number always gives the same sample.

    Optional members are listed in docs/plugins.md.
    """

    def __len__(self) -> int: ...

    def read(self, indices: Indices) -> Columns: ...


class Adapter:
    """Stands in for other people's object, which is what messages name and `loader.source` is."""

    wrapped: Any


def unwrapped(component: Any) -> Any:
    return component.wrapped if isinstance(component, Adapter) else component


def optional(component: object, name: str) -> Callable[..., Any] | None:
    """An optional method. A plugin may well keep data of its own under such a name."""
    method = getattr(component, name, None)
    return method if callable(method) else None


class Sharding(Protocol):
    """Divides a source: for each rank, the ranges of sample numbers that it reads."""

    def shares(self, source: Source, world_size: int) -> list[list[range]]: ...


class Step(NamedTuple):
    """One batch of the plan, before anything is read."""

    epoch: int
    indices: Indices
    repeats: Indices | None
    """Where the plan pads: 0 for a real sample, n for its n-th repeat as filling."""
    laps: Indices | None = None
    """In a mixture: how often each sample has been drawn before."""
    pieces: Indices | None = None
    """When packing, for each sample: its row, the start and stop of its piece, and its length."""
    streamed: dict[int, Any] | None = None
    """A stream's samples by number, since they cannot be asked for again."""
    seeded: bool = False
    """Whether the global generators are seeded for each call of other people's code."""

    def part(self, positions: list[int] | slice) -> "Step":
        repeats, laps, pieces = (
            None if each is None else each[positions]
            for each in (self.repeats, self.laps, self.pieces)
        )
        indices = self.indices[positions]
        return Step(self.epoch, indices, repeats, laps, pieces, self.streamed, self.seeded)

    def keys(self, seed: int, *purpose: str) -> Keys:
        """A random key for each sample, whatever batch it is in."""
        keys = hashed(key_of(seed, self.epoch, *purpose), self.indices)
        keys = hashed(keys, _NO_REPEATS if self.repeats is None else self.repeats)
        return keys if self.laps is None else hashed(keys, self.laps)


class Work(IntEnum):
    """What a component spends its time on. A pipeline is its greatest value."""

    LIGHT = 0
    """Over in microseconds, or holds the GIL and costs as much to send as to redo."""
    NATIVE = 1
    """Long calls that release the GIL."""
    WAITING = 2
    """Sleeps on I/O."""
    UNKNOWN = 3
    """Anything: it may hold the GIL, be unsafe on threads, or draw from global generators."""


def work_of(component: object) -> Work:
    """Built-in components declare a `Work`, and plugins may declare its name."""
    declared = _declared_work(component)
    if isinstance(declared, str):
        return Work.__members__.get(declared.upper(), Work.UNKNOWN)
    return declared if isinstance(declared, Work) else Work.UNKNOWN


def is_built_in(component: object) -> bool:
    return isinstance(_declared_work(component), Work)


def _declared_work(component: object) -> object:
    # Statically: a wrapper that forwards attributes does more than what it wraps.
    return inspect.getattr_static(component, "work", None)


@dataclass(frozen=True)
class Context:
    """The settings of a run, passed to a component that has a parameter of this type."""

    split: str
    cache_dir: Path
    progress: bool
    skips_bad_samples: bool = False
    access: Access = "in order"
    """How the samples will be asked for."""
