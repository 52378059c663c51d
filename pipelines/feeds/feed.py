"""What the loader needs of a feed."""

from collections.abc import Iterator
from typing import Any, NamedTuple, Protocol

from pipelines.core.ranks import Placement
from pipelines.core.steps import Batches, Need, Step
from pipelines.feeds.position import Position, States
from pipelines.plan.tails import NO_RECUTS, Recuts


class Execute(Protocol):
    def __call__(self, steps: Iterator[Step], blocks: Iterator[Need] | None = None, /) -> Batches:
        """Each step with its batch, in order. `blocks` are what the plan says to fetch ahead."""


class Pass(NamedTuple):
    steps: int | None
    """How many are left for this rank, if that is known."""
    batches: Iterator[tuple[Step, Any, Position]]
    """Each step with its batch and the position after it."""
    size: int | None = None
    """The samples of the whole epoch."""
    skipped: tuple[str, ...] = ()
    """Why samples were found bad before the plan was made."""


class Feed(Protocol):
    states: States

    def layout(self, place: Placement, epoch: int) -> str | None:
        """What a position within an epoch depends on, or None if it holds on any ranks."""

    def steps(self, place: Placement, epoch: int) -> int | None: ...

    def samples(self, place: Placement, epoch: int) -> int | None: ...

    def dropped(self, place: Placement) -> int | None:
        """The samples that the tail leaves out of an epoch."""

    def position_at(self, place: Placement, epoch: int, step: int) -> Position: ...

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass: ...

    def close(self) -> None: ...


def position_of(
    epoch: int, done: int | None, layout: str | None, recuts: Recuts = NO_RECUTS
) -> Position:
    if done is None:
        return Position(epoch, finished=True)
    return Position(epoch, done, False, layout if done else None, *recuts)
