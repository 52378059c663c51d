"""Deals a stream to ranks as the plan would deal a source. Saved states rely on this order."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count, islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pipelines.core.hashing import hashed
from pipelines.core.protocols import Tail
from pipelines.core.ranks import Placement
from pipelines.plan.tails import cut_shares

Numbered: TypeAlias = tuple[int, Any]
"""A sample, after its position in the stream."""


class RankBatch(NamedTuple):
    """What one rank gets in a step."""

    samples: list[Numbered]
    repeats: list[int] | None
    done: int | None
    """The samples of all ranks up to the end of this step, or None if that ends the epoch."""


def buffer_shuffled(samples: Iterator[Numbered], size: int, key: int) -> Iterator[Numbered]:
    """Each sample takes the place of a random one among the `size` that are held back."""
    held = list(islice(samples, size))
    blocks = (hashed(key, np.arange(start, start + 1024)).tolist() for start in count(0, 1024))
    draws = chain.from_iterable(blocks)
    for sample, draw in zip(samples, draws, strict=False):
        yield held[draw % size]
        held[draw % size] = sample
    while held:
        at = next(draws) % len(held)
        held[at], held[-1] = held[-1], held[at]
        yield held.pop()


def deal(
    samples: Iterator[Numbered],
    done: int,
    seat: Placement,
    batch_size: int,
    tail: Tail,
    previous: Sequence[Numbered] = (),
) -> Iterator[RankBatch]:
    """Looks far enough ahead to see the end coming, so that tails need no word between ranks.

    `previous` are the samples of the step before `done`.
    """
    stride = batch_size * seat.world_size
    # A step is not among the last two that are split once each rank has a sample after it.
    enough = 2 * stride if tail == "drop" else stride + seat.world_size
    held = list(islice(samples, enough))
    pads = tail == "pad" or (tail == "even" and batch_size == 1)
    if pads and 0 < len(held) < seat.world_size and len(previous) == stride:
        # An unbroken pass cuts these two steps together, and fills the last from the first.
        _, last = _last_batches([*previous, *held], done - stride, seat, batch_size, tail)
        yield last
        return
    while len(held) == enough:
        done += stride
        mine = held[seat.rank * batch_size :][:batch_size]
        yield RankBatch(mine, [0] * batch_size if tail == "pad" else None, done)
        held = held[stride:] + list(islice(samples, stride))
    if held:
        yield from _last_batches(held, done, seat, batch_size, tail)


def _last_batches(
    held: list[Numbered], done: int, seat: Placement, batch_size: int, tail: Tail
) -> Iterable[RankBatch]:
    (cut,) = cut_shares([len(held)], seat.world_size, batch_size, tail)
    for step in range(cut.steps_of(seat.rank)):
        places = [divmod(position, len(held)) for position in cut.batch(step, seat.rank)]
        repeats = [repeat for repeat, _ in places] if cut.tail == "pad" else None
        reached = done + cut.start(step + 1) if step + 1 < cut.steps else None
        yield RankBatch([held[at] for _, at in places], repeats, reached)
