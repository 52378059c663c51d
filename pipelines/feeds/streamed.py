"""Steps from a stream.

By default every rank reads the whole stream and keeps its own batches, which makes tails and
resume exact. A stream that is divided between the ranks has to be kept in step by a roll call.
"""

from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

import numpy as np

from pipelines.adapters.stream import Stream
from pipelines.columns import digest
from pipelines.errors import ConfigError, DataError
from pipelines.execution.choice import Wishes
from pipelines.feeds.feed import Execute, Pass, position_of
from pipelines.feeds.parts import Parts
from pipelines.feeds.roll_call import RollCall
from pipelines.hashing import key_of
from pipelines.plan.dealing import Hand, Numbered, buffer_shuffled, deal
from pipelines.plan.plan import Rules
from pipelines.plan.sharding import Interleaved, SelfSharded, WholeFiles
from pipelines.progress import bar
from pipelines.protocols import Step
from pipelines.ranks import ALONE, Placement
from pipelines.state import Position, States

_COMPARED_SAMPLES = 8


@dataclass(frozen=True)
class StreamSettings:
    shuffle_buffer: int | None
    parts: int | None
    subset: Callable[[Iterator[Numbered]], Iterator[Numbered]]
    subset_name: str
    progress: bool
    skips: bool


class Streamed:
    def __init__(
        self, stream: Stream, rules: Rules, settings: StreamSettings, wishes: Wishes
    ) -> None:
        self._stream, self._rules, self._settings = stream, rules, settings
        self._parts = Parts(stream, wishes, rules.batch_size)
        self._part_count = settings.parts or stream.usual_parts
        _check(stream, rules, self._part_count)
        order = f"stream parts={self._part_count} shuffle_buffer={settings.shuffle_buffer}"
        self.states = States(stream, None, rules.seed, f"{order} {settings.subset_name}".strip())

    def _is_divided(self, place: Placement) -> bool:
        return place.world_size > 1 and not isinstance(self._rules.sharding, Interleaved)

    def _seat(self, place: Placement) -> Placement:
        sharding = self._rules.sharding
        return sharding.seat(place) if isinstance(sharding, Interleaved) else ALONE

    def layout(self, place: Placement, epoch: int) -> str | None:
        if not self._is_divided(place):
            return None
        name = "files" if isinstance(self._rules.sharding, WholeFiles) else "self"
        return f"sharding={name} ranks={place.world_size} batch_size={self._rules.batch_size}"

    def steps(self, place: Placement, epoch: int) -> None:
        return None

    def samples(self, place: Placement, epoch: int) -> None:
        return None

    def dropped(self, place: Placement) -> None:
        return None

    def position_at(self, place: Placement, epoch: int, step: int) -> Position:
        stride = self._rules.batch_size * self._seat(place).world_size
        return position_of(epoch, step * stride, self.layout(place, epoch))

    def close(self) -> None:
        self._parts.close()

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        return Pass(None, self._batches(place, start, execute))

    def _batches(
        self, place: Placement, start: Position, execute: Execute
    ) -> Iterator[tuple[Step, Any, Position]]:
        seat, tail, divided = self._seat(place), self._rules.tail, self._is_divided(place)
        roll_call = self._roll_call(place) if divided or seat.world_size > 1 else None
        samples = self._samples(place, start.epoch)
        firsts = list(islice(samples, _COMPARED_SAMPLES))
        _check_start(self._stream.name, firsts, divided, roll_call)
        samples = self._replayed(chain(firsts, samples), start.done, divided)
        # Any step of a divided stream may need a stand-in, so all get `_valid`.
        marked = bool(roll_call) and divided and tail != "drop"
        spares = dict(firsts if self._settings.skips and place.world_size > 1 else ())
        hands = deal(samples, start.done, seat, self._rules.batch_size, tail)

        # The executor reads ahead. An error in the stream must wait for the batches before it.
        dealt: deque[int | None] = deque()
        failure: list[Exception] = []

        def steps() -> Iterator[Step]:
            try:
                for hand in hands:
                    dealt.append(hand.done)
                    yield _as_step(start.epoch, hand, spares, marked)
            except (ConfigError, DataError) as error:
                failure.append(error)

        made, done, layout = execute(steps()), start.done, self.layout(place, start.epoch)
        while True:
            step, batch = next(made, (None, None))
            if step is None and failure:
                raise failure[0]
            done += self._rules.batch_size * seat.world_size
            reached = dealt.popleft() if step else None
            if roll_call:
                (all_have, any_has), (all_go_on, any_goes_on) = roll_call(
                    step is not None, reached is not None
                )
                if all_have != any_has and not divided:
                    raise _unequal(self._stream.name, "end at different points")
                if not (all_have if tail == "drop" else any_has):
                    break
                if divided:
                    reached = done if (all_go_on if tail == "drop" else any_goes_on) else None
                if step is None:
                    step, batch = next(execute(iter([self._filling(start.epoch, firsts)])))
            if step is None:
                break
            yield step, batch, position_of(start.epoch, reached, layout)
        self.close()
        if done == self._rules.batch_size * seat.world_size and tail == "drop":
            raise ConfigError(
                f"An epoch has no steps: {self._stream.name} does not give each rank a full batch."
                "\nLower loader.batch_size, or keep the rest with loader.drop_last=false."
            )

    def _roll_call(self, place: Placement) -> RollCall | None:
        if self._rules.tail == "uneven":
            return None
        if RollCall.is_possible(place):
            return RollCall()
        if self._is_divided(place):
            raise ConfigError(
                "Each rank has its own part of the stream, and only a process group of just these "
                "ranks can keep their steps equal.\nStart one, or pass sharding.tail=uneven."
            )
        return None

    def _samples(self, place: Placement, epoch: int) -> Iterator[Numbered]:
        rules, count, mine = self._rules, self._part_count, range(self._part_count)
        key = key_of(rules.seed, epoch, "stream")
        if isinstance(rules.sharding, WholeFiles):
            count = _parts_for_ranks(self._stream, count, place.world_size)
            mine = range(place.rank, count, place.world_size)
        samples = self._settings.subset(enumerate(self._parts.merged(epoch, mine, count, key)))
        if size := self._settings.shuffle_buffer:
            key = key_of(key, "buffer", place.rank if self._is_divided(place) else 0)
            return buffer_shuffled(samples, size, key)
        return samples

    def _replayed(
        self, samples: Iterator[Numbered], done: int, divided: bool
    ) -> Iterator[Numbered]:
        shown = self._settings.progress and done > 0
        with bar("Replaying", unit="samples", total=done, shown=shown) as counter:
            passed = 0
            while passed < done and (count := len(list(islice(samples, min(256, done - passed))))):
                passed += count
                counter.update(count)
        if passed < done and not divided:
            raise DataError(
                f"The position is after {done:,} samples, but {self._stream.name} ends after "
                f"{passed:,}.\nGive the stream that the state was saved with, from its start."
            )
        return samples

    def _filling(self, epoch: int, firsts: list[Numbered]) -> Step:
        """For a rank that has run out while others have not."""
        count = self._rules.batch_size if self._rules.tail == "pad" else 1
        readable = [each for each in firsts if not isinstance(each[1], DataError)] or firsts
        hand = Hand(readable[:1] * count, list(range(1, count + 1)), None)
        return _as_step(epoch, hand, dict(firsts), marked=True)


def _as_step(epoch: int, hand: Hand, spares: dict[int, Any], marked: bool) -> Step:
    indices = np.array([number for number, _ in hand.samples], np.int64)
    repeats = hand.repeats or ([0] * len(indices) if marked else None)
    streamed = spares | dict(hand.samples)
    return Step(epoch, indices, None if repeats is None else np.array(repeats), streamed=streamed)


def _check(stream: Stream, rules: Rules, parts: int) -> None:
    if not isinstance(rules.sharding, Interleaved | SelfSharded | WholeFiles):
        raise ConfigError(
            f"{stream.name} is a stream, which has no ranges to share out.\n"
            "Use sharding=interleaved, or sharding=self if it gives each rank its own samples."
        )
    if stream.shards and parts > stream.shards:
        raise ConfigError(
            f"loader.stream_parts is {parts}, but {stream.name} has {stream.shards} shards.\n"
            "Lower it."
        )


def _parts_for_ranks(stream: Stream, parts: int, world_size: int) -> int:
    if world_size > (stream.shards or 1):
        raise ConfigError(
            f"sharding=files needs a shard for each of {world_size} ranks, and {stream.name} has "
            f"{stream.shards or 1}.\nUse sharding=interleaved."
        )
    return min(parts, (stream.shards or 1) // world_size) * world_size


def _check_start(
    name: str, firsts: list[Numbered], divided: bool, roll_call: RollCall | None
) -> None:
    fewest = len(firsts)
    if roll_call:
        (fewest, _), (least, most) = roll_call(len(firsts), int(digest(firsts)[:15], 16))
        if least != most and not divided:
            raise _unequal(name, "start with different samples")
    if not fewest and (roll_call or not divided):
        where = " on some rank" if roll_call else ""
        raise DataError(f"The stream {name} is empty{where}.\nGive it at least one sample.")


def _unequal(name: str, how: str) -> DataError:
    return DataError(
        f"The ranks' copies of {name} {how}, so samples would be lost.\n"
        "If it gives each rank its own samples, pass sharding=self. Else make it the same on all."
    )
