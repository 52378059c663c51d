"""The loader: passes over the plan, and the position that they have reached."""

import math
import operator
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from typing import Any, NoReturn, Self

from pipelines.assembly.left_out import all_are_bad
from pipelines.assembly.pipeline import Pipeline
from pipelines.batch.skipping import PartialBatch, SkipCount
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import bar, notice
from pipelines.core.ranks import Placement, RankFinder, is_one_machine
from pipelines.core.steps import Batches, Need, Step
from pipelines.core.work import Work
from pipelines.feeds.feed import Pass
from pipelines.feeds.position import Position
from pipelines.workers.block_hints import BlockHints
from pipelines.workers.executor import Executor
from pipelines.workers.merging import merging
from pipelines.workers.stats import Stats
from pipelines.workers.timing import TimedExecutor

ON_LENGTH_ASKED: list[Callable[[], None]] = []
"""Asking for the length is the first thing that a trainer does with a loader."""


class Loader:
    """Iterate over it for one epoch of batches. Make one with `load` or `build`.

    It is a plain iterable and no `DataLoader`, which trainers would rebuild and shard again. A
    batch is yours: it is writable, is never overwritten and holds no file open.
    """

    batch_sampler = None

    def __init__(self, pipeline: Pipeline) -> None:
        # This imports torch, which takes seconds that a refused config need not wait for.
        from pipelines.batch.delivery import Delivery

        self._feed, self._options = pipeline.feed, pipeline.options
        self._tail = pipeline.ranks.tail_with(pipeline.options.drop_last)
        self._ranks = RankFinder(pipeline.ranks.rank, pipeline.ranks.world_size)
        kind = TimedExecutor if self._options.timing else Executor
        self._executor = kind(pipeline.job, pipeline.worker_settings, pipeline.prefetcher)
        pin, device = self._options.pin_memory, self._options.device
        self._is_for_causal_lm = pipeline.is_for_causal_lm
        self._delivery = Delivery(pin, device, pipeline.gives_arrays, pipeline.types_may_vary)
        self._stats, self._links = Stats(), pipeline.links
        self._samples_at_once = pipeline.samples_at_once
        self._fetched_before: dict[str, Any] = {}
        self._position = Position(0)
        self._next = Position(0)
        self._restored: Position | None = None
        """What was restored or sought since the last pass began."""
        self._sought: tuple[int, Placement] | None = None
        self._passes = 0
        self._length_given: int | None = None

    @property
    def source(self) -> Any:
        """The source object, for what it offers of its own."""
        return self._executor.job.source.original

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, or None if the source has none."""
        return self._executor.job.source.classes

    @property
    def num_samples(self) -> int | None:
        """The samples that all ranks together get in an epoch. None for a stream.

        Repeats that pad a batch and samples that are dropped do not count.
        """
        return self._feed.samples(self._place(), self._current_epoch)

    @property
    def epoch(self) -> int:
        """The epoch that the next pass will run."""
        return self._next.epoch

    @property
    def _current_epoch(self) -> int:
        return self._next.epoch if self._position.finished else self._position.epoch

    @property
    def sampler(self) -> "_Sampler":
        """For Lightning, which calls `sampler.set_epoch`. `batch_sampler` is None."""
        return _Sampler(self)

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        for listener in ON_LENGTH_ASKED:
            listener()
        steps = self._feed.steps(self._place(), self._current_epoch)
        if steps is None:
            raise TypeError("A stream has no length.")
        self._length_given = steps
        return steps

    def __bool__(self) -> bool:
        return True  # or `if loader:` would ask a stream for its length

    def __getitems__(self, indices: list[int]) -> NoReturn:
        """What a `DataLoader` calls on its dataset."""
        raise ConfigError(
            "A loader was given to a DataLoader as its dataset, but it makes batches itself.\n"
            "Iterate over it. In place of transformers.Trainer, use "
            "pipelines.trainers.transformers.Trainer."
        )

    def __iter__(self) -> Iterator[Any]:
        """Runs the next epoch, or from where `set_epoch`, `seek` or `load_state_dict` said.

        It does nothing until the first `next()`, which ends any earlier pass.
        """
        place, start = self._place(), self._next
        start.require_layout(self._feed.layout(place, start.epoch))
        self._passes += 1
        own_number, epoch = self._passes, start.epoch
        self._position, self._next = start, Position(epoch + 1)
        self._restored = self._sought = None
        if start.finished:
            return

        self._stats.begin_pass()
        run = self._feed.run(place, start, self._execute)
        self._tell_if_longer(run.steps, epoch)
        deliver, shown = self._delivery.for_a_pass(), self._options.progress is True
        with bar(f"Epoch {epoch}", unit="batches", total=run.steps, shown=shown) as counter:
            for taken, batch, position in self._without_skipped(run, place, start):
                batch = deliver(batch)
                self._position = position
                if shown:
                    counter.update(taken - counter.n)
                self._stats.answered()
                yield batch
                self._stats.asked()
                if self._passes != own_number:
                    return
        if self._position.epoch == epoch and self._restored is None:
            self._position = Position(epoch, finished=True)

    def set_epoch(self, epoch: int) -> None:
        """The next pass runs this epoch, keeping a position restored or sought within it."""
        epoch = _count(epoch, "The epoch")
        if self._restored and self._restored.epoch == epoch:
            self._position = self._next = self._restored
        else:
            self._position = self._next = Position(epoch)
            self._restored = self._sought = None

    def seek(self, epoch: int, step: int) -> None:
        """The next pass starts at this step of this epoch, without reading what lies before."""
        epoch, step = _count(epoch, "The epoch"), _count(step, "The step")
        place = self._ranks.find()
        self._restore(self._feed.position_at(place, epoch, step))
        self._sought = step, place

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out, or as last set, for a checkpoint.

        It is under 1 KB of JSON types, and equal on all ranks at the same step. If you wrap the
        loader in something that prefetches, it is ahead of your loop by that much.
        """
        return self._feed.states.write(self._position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from `state`.

        From the end of epoch n that is epoch n + 1, but after `set_epoch(n)` an empty pass.
        """
        position = self._feed.states.read(state)
        position.require_layout(self._feed.layout(self._ranks.find(), position.epoch))
        self._restore(position)

    def stats(self, reset: bool = False) -> dict[str, Any]:
        """This rank's running figures, since the start or the last `reset`.

        - `batches`, `samples`, `padding` and `skipped` are counts. Under packing, a long sample
          counts at its last piece.
        - `seconds` and `samples_per_second` leave out the time between passes.
        - `waiting_seconds` and `waiting_share` are the time that your loop waited for a batch. With
          CUDA, the GPU may be busy meanwhile.
        - `mode`, `workers` and `mode_reason` say how batches are being made.
        - `stages` has the seconds in each stage, summed over workers, if `loader.timing` is set.
        - For remote files there are more: see docs/reference/buckets.md#figures.
        """
        mode, workers, reason = self._executor.choice
        if team := self._executor.team:
            reason = team.describe()
        figures = self._stats.figures() | {"mode": mode, "workers": workers, "mode_reason": reason}
        if isinstance(self._executor, TimedExecutor):
            figures["stages"] = self._executor.stage_seconds(reset)
        fetched, before = self._fetched(), self._fetched_before
        figures |= {name: total - before.get(name, 0) for name, total in fetched.items()}
        if reset:
            self._stats.reset()
            self._fetched_before = fetched
        return figures

    def close(self) -> None:
        """Ends the pass, stops the workers and closes the files. Another pass would start anew.

        The end of a `with` block does the same.
        """
        self._passes += 1
        self._executor.close()
        self._feed.close()
        self._executor.job.release_files()
        self._links.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _fetched(self) -> dict[str, Any]:
        """The figures of stores since the loader was built, with those of its actors."""
        own, team = self._links.figures(), self._executor.team
        return team.with_fetched(own) if team else own

    def _tell_if_longer(self, steps: int | None, epoch: int) -> None:
        if steps and self._length_given and steps > self._length_given:
            notice(
                f"Epoch {epoch} has {steps:,} steps, but len(loader) was {self._length_given:,} "
                "when last asked. A loop that stops there leaves samples out.\nAsk again for each "
                "epoch."
            )
            self._length_given = None

    def _execute(self, steps: Iterator[Step], blocks: Iterator[Need] | None = None) -> Batches:
        if self._executor.job.skips and self._ranks.find().world_size > 1:
            # Any batch may turn out to be a stand-in, so all get `_valid`.
            steps = (step.marking_repeats() for step in steps)
        execute: Callable[[Iterator[Step]], Batches] = self._executor.map
        if self._samples_at_once:
            execute = partial(merging, execute, self._samples_at_once)
        if prefetcher := self._executor.prefetcher:
            is_only_machine = is_one_machine(self._ranks.find())
            return prefetcher.run(execute, steps, blocks, is_only_machine)
        job = self._executor.job
        reads_here = not self._executor.team and job.source.capabilities.work < Work.UNKNOWN
        if blocks and job.read_ahead.gives_hints and reads_here:
            hints = self._executor.block_hints = BlockHints(job.read_ahead, blocks)
            return hints.run(execute, steps)
        return execute(steps)

    def _without_skipped(
        self, run: Pass, place: Placement, start: Position
    ) -> Iterator[tuple[int, Any, Position]]:
        """Each batch after the steps taken so far. A rank that is alone leaves out an empty one."""
        share = (run.size or math.inf) / place.world_size
        count, seen, any_good = SkipCount(self._options.max_bad_share, share), 0, False
        if place.rank == 0:
            self._stats.skipped += len(run.skipped)
        for taken, (step, batch, position) in enumerate(run.batches, 1):
            seen += len(step.indices)
            if isinstance(batch, PartialBatch):
                self._stats.skipped += len(batch.causes)
                count.add(batch.causes, seen)
                if batch.emptied and place.world_size == 1:
                    continue
                if not len(batch.kept.indices):
                    raise DataError("No readable sample could be found.\nSee the causes above.")
                step, batch = batch.kept, batch.batch
            self._stats.count(step)
            any_good = True
            yield taken, batch, position
        if seen and not any_good and not start.done:
            raise all_are_bad()

    def _restore(self, position: Position) -> None:
        self._position = self._restored = position
        self._next = Position(position.epoch + 1) if position.finished else position
        self._sought = None

    def _place(self) -> Placement:
        place = self._ranks.find()
        if self._restored and self._sought and self._sought[1] != place:
            self.seek(self._restored.epoch, self._sought[0])  # a step is wider on more ranks
        return place


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch


def _count(value: int, what: str) -> int:
    if not hasattr(value, "__index__") or value < 0:
        raise ConfigError(f"{what} is {value!r}, but it should be a whole number from 0.")
    return operator.index(value)
