"""A step says which samples make up one batch, before anything is read."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np

from pipelines.core.errors import SampleError
from pipelines.core.hashing import Keys, hashed, key_of
from pipelines.core.protocols import Indices

Positions: TypeAlias = list[int] | slice | Indices

_NO_REPEATS = np.zeros(1, np.int64)


@dataclass(slots=True)
class Step:
    """Never changed once it is made. It is not frozen, since that slows the making of each."""

    epoch: int
    indices: Indices
    repeats: Indices | None = None
    """Where the plan pads: 0 for a real sample, n for its n-th repeat as filling."""
    laps: Indices | None = None
    """In a mixture: how often each sample has been drawn before."""

    def part(self, positions: Positions) -> "Step":
        return Step(self.epoch, *self._at(positions))

    def _at(self, positions: Positions) -> tuple[Indices, Indices | None, Indices | None]:
        repeats = None if self.repeats is None else self.repeats[positions]
        laps = None if self.laps is None else self.laps[positions]
        return self.indices[positions], repeats, laps

    def keys(self, seed: int, *purpose: str) -> Keys:
        """A random key for each sample, whatever batch it is in."""
        keys = hashed(key_of(seed, self.epoch, *purpose), self.indices)
        keys = hashed(keys, _NO_REPEATS if self.repeats is None else self.repeats)
        return keys if self.laps is None else hashed(keys, self.laps)

    def marking_repeats(self) -> Self:
        """The same step with `repeats`, so that its batch has the field `_valid`."""
        if self.repeats is not None:
            return self
        return replace(self, repeats=np.zeros_like(self.indices))

    def rows(self) -> Indices:
        """The row of the batch that each sample goes to."""
        return np.arange(len(self.indices))

    def completed(self) -> "Step":
        """The samples that count as delivered once this batch is."""
        return self

    def unfinished(self) -> float:
        """The samples that this batch holds beyond those, with each piece as its share of one."""
        return 0.0

    def stand_ins(self, spares: Sequence[int]) -> Iterator["Step"]:
        """Steps of one repeat each, to try when none of this step's samples can be read."""
        for index in spares:
            yield Step(self.epoch, np.array([index]), np.ones(1, np.int64))


Batches: TypeAlias = Iterator[tuple[Step, Any]]
"""Each step with its batch, in order."""


class AmongPositions:
    """For work on a part of a batch: a `SampleError` gets its position in the whole batch."""

    def __init__(self, positions: list[int] | Indices) -> None:
        self._positions = positions

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, traceback: object) -> None:
        if isinstance(error, SampleError):
            error.position = int(self._positions[error.position])


class Need(NamedTuple):
    """Samples that some steps of a pass will read. The steps count from its start."""

    first_step: int
    last_step: int
    indices: Indices


class Pieces(NamedTuple):
    """For each sample of a packed batch: the piece of it that goes into a row."""

    rows: Indices
    starts: Indices
    stops: Indices
    lengths: Indices
    """Of the whole sample."""

    def at(self, positions: Positions) -> "Pieces":
        return Pieces(*(each[positions] for each in self))

    @property
    def is_last(self) -> Indices:
        """Whether each piece ends its sample."""
        is_last: Indices = self.stops == self.lengths
        return is_last


@dataclass(slots=True)
class PackedStep(Step):
    """Its samples share rows of one width."""

    pieces: Pieces = field(kw_only=True)

    def part(self, positions: Positions) -> "PackedStep":
        return PackedStep(self.epoch, *self._at(positions), pieces=self.pieces.at(positions))

    def rows(self) -> Indices:
        return np.unique(self.pieces.rows, return_inverse=True)[1]

    def completed(self) -> "PackedStep":
        return self.part(np.flatnonzero(self.pieces.is_last))

    def unfinished(self) -> float:
        _, starts, stops, lengths = self.pieces
        shares = np.where(lengths, (stops - starts) / np.maximum(lengths, 1), 1) - (
            stops == lengths
        )
        return float(shares.sum() if self.repeats is None else shares[self.repeats == 0].sum())


@dataclass(slots=True)
class StreamedStep(Step):
    """It carries its samples, since a stream cannot be asked for them again."""

    by_index: dict[int, Any] = field(kw_only=True)
    """Its samples, and any spare ones that may stand in for them."""

    def samples(self) -> list[Any]:
        return [self.by_index[index] for index in self.indices.tolist()]

    def part(self, positions: Positions) -> "StreamedStep":
        return StreamedStep(self.epoch, *self._at(positions), by_index=self.by_index)

    def stand_ins(self, spares: Sequence[int]) -> Iterator["StreamedStep"]:
        for index in self.by_index:
            yield replace(self, indices=np.array([index]), repeats=np.ones(1, np.int64))
