"""What the layers agree on: sources, transforms and the values that pass between them."""

from collections.abc import Callable
from typing import Any, Literal, Protocol, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Indices: TypeAlias = NDArray[np.int64]
Column: TypeAlias = Array | list[Any]
"""One field of a batch: an array whose first axis is the sample, or a list of values."""
Columns: TypeAlias = dict[str, Column]
Sample: TypeAlias = dict[str, Any]
Tail: TypeAlias = Literal["even", "pad", "drop", "uneven"]
Access: TypeAlias = Literal["in order", "in blocks", "scattered"]
Mode: TypeAlias = Literal["auto", "thread", "process", "ray"]


class Source(Protocol):
    """Samples by number. The same number always gives the same sample.

    Optional members are listed in docs/reference/plugins.md.
    """

    def __len__(self) -> int: ...

    def read(self, indices: Indices) -> Columns: ...


class BuiltIn:
    """A source or transform of ours: its results need no check, and caches know its code."""


class Adapter:
    """Stands in for other people's object, which is what messages name and `loader.source` is."""

    wrapped: Any


def unwrapped(component: Any) -> Any:
    return component.wrapped if isinstance(component, Adapter) else component


def optional(component: object, name: str) -> Callable[..., Any] | None:
    """An optional method. A plugin may well keep data of its own under such a name."""
    method = getattr(component, name, None)
    return method if callable(method) else None


def own_version(component: object) -> Any:
    """What changes with a component's own data, for the caches. None if it does not say."""
    method = optional(component, "signature") or optional(component, "fingerprint")
    return method() if method else None


class Sharding(Protocol):
    """Divides a source: for each rank, the ranges of sample numbers that it reads."""

    def shares(self, source: Source, world_size: int) -> list[list[range]]: ...
