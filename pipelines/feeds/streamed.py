"""Steps from a stream.

By default every rank reads the whole stream and keeps its own batches, which makes tails and
resume exact. A stream that is divided between the ranks has to be kept in step by a roll call.
"""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import chain, count, islice
from typing import Any

import numpy as np

from pipelines.core.errors import ConfigError, DataError
from pipelines.core.hashing import key_of
from pipelines.core.progress import bar, notice
from pipelines.core.ranks import ALONE, Placement
from pipelines.core.steps import Step, StreamedStep
from pipelines.feeds.feed import Execute, Pass, position_of
from pipelines.feeds.position import Position, States
from pipelines.feeds.roll_call import RollCall
from pipelines.feeds.stream_parts import StreamParts
from pipelines.plan.dealing import Numbered, RankBatch, buffer_shuffled, deal
from pipelines.plan.plan import PlanSettings
from pipelines.plan.sharding import Interleaved, SelfSharded, WholeFiles
from pipelines.sources.existing.stream import Stream
from pipelines.sources.resolved import ResolvedSource
from pipelines.workers.mode_choice import WorkerSettings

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
        self,
        source: ResolvedSource,
        plan: PlanSettings,
        settings: StreamSettings,
        workers: WorkerSettings,
    ) -> None:
        stream: Stream = source.instance
        self._stream, self._plan, self._settings = stream, plan, settings
        self._parts = StreamParts(stream, workers, plan.batch_size)
        self._part_count = settings.parts or stream.usual_parts
        _check(stream, plan, self._part_count)
        self.states = States(source, None, plan.seed, self._order(self._part_count))
        if not settings.parts and stream.parts_of_first_release != self._part_count:
            self.states.former = self._order(stream.parts_of_first_release), self._split_as_saved

    def _order(self, parts: int) -> str:
        buffer, subset = self._settings.shuffle_buffer, self._settings.subset_name
        return f"stream parts={parts} shuffle_buffer={buffer} {subset}".strip()

    def _split_as_saved(self) -> None:
        self._part_count = self._stream.parts_of_first_release
        notice(
            f"The state was saved with {self._stream.name} in {self._part_count} parts, so it "
            "stays split, though its indices and dropped batches then count within each part.\n"
            "For the samples of the whole, start afresh with no state."
        )

    def _is_divided(self, place: Placement) -> bool:
        return place.world_size > 1 and not isinstance(self._plan.sharding, Interleaved)

    def _seat(self, place: Placement) -> Placement:
        sharding = self._plan.sharding
        return sharding.seat(place) if isinstance(sharding, Interleaved) else ALONE

    def layout(self, place: Placement, epoch: int) -> str | None:
        if not self._is_divided(place):
            return None
        name = "files" if isinstance(self._plan.sharding, WholeFiles) else "self"
        return f"sharding={name} ranks={place.world_size} batch_size={self._plan.batch_size}"

    def steps(self, place: Placement, epoch: int) -> None:
        return None

    def samples(self, place: Placement, epoch: int) -> None:
        return None

    def dropped(self, place: Placement) -> None:
        return None

    def position_at(self, place: Placement, epoch: int, step: int) -> Position:
        stride = self._plan.batch_size * self._seat(place).world_size
        return position_of(epoch, step * stride, self.layout(place, epoch))

    def close(self) -> None:
        self._parts.close()

    def run(self, place: Placement, start: Position, execute: Execute) -> Pass:
        return Pass(None, self._batches(place, start, execute))

    def _batches(
        self, place: Placement, start: Position, execute: Execute
    ) -> Iterator[tuple[Step, Any, Position]]:
        plan, seat, divided = self._plan, self._seat(place), self._is_divided(place)
        roll_call = self._roll_call(place)
        samples = self._samples(place, start.epoch)
        firsts = list(islice(samples, _COMPARED_SAMPLES))
        if roll_call:
            roll_call.check_start(firsts)
        elif not firsts and not divided and self._settings.subset_name:
            raise DataError(
                f"The stream {self._stream.name} is empty, or the subset keeps none of it.\n"
                "See what it holds with action=inspect subset=null."
            )
        elif not firsts and not divided:
            raise DataError(f"The stream {self._stream.name} is empty.\nGive it some samples.")
        samples = chain(firsts, samples)
        previous = self._replay(samples, start.done, plan.batch_size * seat.world_size, divided)

        # Any step of a divided stream may need a stand-in, so all get `_valid`.
        marked = bool(roll_call) and divided and plan.tail != "drop"
        spares = dict(firsts if self._settings.skips and place.world_size > 1 else ())
        batches = deal(samples, start.done, seat, plan.batch_size, plan.tail, previous)
        made = _made(execute, batches, partial(_as_step, start.epoch, spares, marked))
        layout = self.layout(place, start.epoch)
        for taken in count():
            step, batch, done = next(made, (None, None, None))
            happens, goes_on = step is not None, done is not None
            if roll_call:
                happens, goes_on = roll_call.agree(happens, goes_on)
            if not happens:
                break
            if step is None:
                step, batch = next(execute(iter([self._filling(start.epoch, firsts)])))
            if divided:  # this rank may be at its end while others are not
                done = start.done + (taken + 1) * plan.batch_size if goes_on else None
            yield step, batch, position_of(start.epoch, done, layout)
        self.close()
        if plan.tail == "drop" and not (taken or start.done):
            raise ConfigError(
                f"An epoch has no steps: {self._stream.name} does not give each rank a full batch."
                "\nLower loader.batch_size, or keep the rest with loader.drop_last=false."
            )

    def _roll_call(self, place: Placement) -> RollCall | None:
        tail, divided = self._plan.tail, self._is_divided(place)
        if tail == "uneven" or not (divided or self._seat(place).world_size > 1):
            return None
        if RollCall.is_possible(place):
            return RollCall(self._stream.name, divided, until_all_end=tail != "drop")
        if divided:
            raise ConfigError(
                "Each rank has its own part of the stream, and only a process group of just these "
                "ranks can keep their steps equal.\nStart one, or pass sharding.tail=uneven."
            )
        return None

    def _samples(self, place: Placement, epoch: int) -> Iterator[Numbered]:
        plan, parts, mine = self._plan, self._part_count, range(self._part_count)
        key = key_of(plan.seed, epoch, "stream")
        if isinstance(plan.sharding, WholeFiles):
            parts = _parts_for_ranks(self._stream, parts, place.world_size)
            mine = range(place.rank, parts, place.world_size)
        merged = self._parts.merged(epoch, mine, parts, key, self._seat(place).world_size > 1)
        samples = self._settings.subset(enumerate(merged))
        if size := self._settings.shuffle_buffer:
            key = key_of(key, "buffer", place.rank if self._is_divided(place) else 0)
            return buffer_shuffled(samples, size, key)
        return samples

    def _replay(
        self, samples: Iterator[Numbered], done: int, stride: int, divided: bool
    ) -> Sequence[Numbered]:
        """Reads past the samples that are done, and returns the last step's."""
        shown, last = self._settings.progress and done > 0, deque[Numbered](maxlen=stride)
        with bar("Replaying", unit="samples", total=done, shown=shown) as counter:
            passed = 0
            while passed < done and (more := list(islice(samples, min(256, done - passed)))):
                passed += len(more)
                last.extend(more)
                counter.update(len(more))
        if passed < done and not divided:
            raise DataError(
                f"The position is after {done:,} samples, but {self._stream.name} ends after "
                f"{passed:,}.\nGive the whole stream from its start, or an earlier position."
            )
        return last

    def _filling(self, epoch: int, firsts: list[Numbered]) -> Step:
        """For a rank that has run out while others have not."""
        size = self._plan.batch_size if self._plan.tail == "pad" else 1
        readable = [each for each in firsts if not isinstance(each[1], DataError)] or firsts
        dealt = RankBatch(readable[:1] * size, list(range(1, size + 1)), None)
        return _as_step(epoch, dict(firsts), True, dealt)


def _made(
    execute: Execute, batches: Iterator[RankBatch], as_step: Callable[[RankBatch], Step]
) -> Iterator[tuple[Step, Any, int | None]]:
    """The executor reads ahead, so an error in the stream is kept until its turn has come."""
    in_flight: deque[RankBatch] = deque()
    failures: list[Exception] = []

    def steps() -> Iterator[Step]:
        try:
            for dealt in batches:
                in_flight.append(dealt)
                yield as_step(dealt)
        except (ConfigError, DataError) as error:
            failures.append(error)

    for step, batch in execute(steps()):
        yield step, batch, in_flight.popleft().done
    if failures:
        raise failures[0]


def _as_step(epoch: int, spares: dict[int, Any], marked: bool, dealt: RankBatch) -> Step:
    indices = np.array([number for number, _ in dealt.samples], np.int64)
    repeats = np.array(dealt.repeats) if dealt.repeats else None
    step = StreamedStep(epoch, indices, repeats, by_index=spares | dict(dealt.samples))
    return step.marking_repeats() if marked else step


def _check(stream: Stream, plan: PlanSettings, parts: int) -> None:
    if not isinstance(plan.sharding, Interleaved | SelfSharded | WholeFiles):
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
