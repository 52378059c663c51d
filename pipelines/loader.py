"""The loader: passes over the plan, and the position that they have reached."""

import operator
from collections.abc import Iterator, Mapping
from typing import Any, Self

from pipelines.errors import ConfigError
from pipelines.execution.delivery import Delivery
from pipelines.execution.executor import Executor
from pipelines.execution.skipping import Partial, SkipCount, marking_repeats
from pipelines.plan.plan import Plan, Rest, Rules
from pipelines.progress import bar, notice
from pipelines.protocols import Source
from pipelines.ranks import RankFinder
from pipelines.state import Position, States


class Loader:
    """Batches of a source, an epoch for each pass. Make one with `load` or `build`.

    It is a plain iterable and no `DataLoader`, which trainers would rebuild and shard again.
    """

    batch_sampler = None

    def __init__(
        self,
        rules: Rules,
        ranks: RankFinder,
        executor: Executor,
        delivery: Delivery,
        progress: bool,
        max_bad_share: float,
    ) -> None:
        self._rules, self._ranks, self._progress = rules, ranks, progress
        self._executor, self._delivery = executor, delivery
        self._states = States(self.source, rules.seed, str(rules.order))
        self._current_plan: Plan | None = None
        self._position = Position(0)
        self._next = Position(0)
        self._restored: Position | None = None
        """What was restored or sought since the last pass began."""
        self._sought_step: int | None = None
        self._max_bad_share = max_bad_share
        self._passes = self._skipped = 0
        self._told_of_padding = False

    @property
    def source(self) -> Source:
        return self._executor.job.source

    @property
    def classes(self) -> list[str] | None:
        """The names of the classes, if the source is labelled."""
        return getattr(self.source, "classes", None)

    @property
    def num_samples(self) -> int:
        """The samples that all ranks together get in an epoch, padding not counted."""
        return sum(cut.delivered for cut in self._plan().cuts())

    @property
    def epoch(self) -> int:
        """The epoch that the next pass will run."""
        return self._next.epoch

    @property
    def sampler(self) -> "_Sampler":
        """For Lightning, which calls `sampler.set_epoch`."""
        return _Sampler(self)

    def __len__(self) -> int:
        """The batches that this rank gets in a whole epoch."""
        return len(self._plan().rest(0))

    def __iter__(self) -> Iterator[Any]:
        """Does nothing until the first `next()`, which ends any earlier pass."""
        plan, start = self._plan(), self._next
        start.require_layout(plan.layout)
        self._passes += 1
        own_number, epoch = self._passes, start.epoch
        self._position, self._next = start, Position(epoch + 1)
        self._restored = self._sought_step = None
        if start.finished:
            return

        rest = plan.rest(epoch, start.done)
        self._tell_of_padding(rest)
        deliver = self._delivery.for_a_pass()
        with bar(
            f"Epoch {epoch}", unit="batches", total=len(rest), shown=self._progress
        ) as counter:
            for steps, batch in self._numbered_batches(rest, plan):
                batch = deliver(batch)
                self._position = _position_after(steps, rest, plan)
                counter.update(steps - counter.n)
                yield batch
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
            self._restored = self._sought_step = None

    def seek(self, epoch: int, step: int) -> None:
        """The next pass starts at this step of this epoch, without reading what lies before."""
        epoch, step = _count(epoch, "The epoch"), _count(step, "The step")
        plan = self._plan()
        whole = plan.rest(epoch)
        if step > whole.cut.steps:
            raise ConfigError(
                f"There is no step {step:,}: an epoch has {whole.cut.steps:,}.\n"
                "Count steps from the start of their epoch."
            )
        self._restore(_position_after(step, whole, plan))
        self._sought_step = step

    def state_dict(self) -> dict[str, Any]:
        """The position after the last batch handed out. It is equal on all ranks."""
        return self._states.write(self._position)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """The next pass goes on from `state`."""
        position = self._states.read(state)
        position.require_layout(self._plan().layout)
        self._restore(position)

    def close(self) -> None:
        """Ends the current pass and stops the workers. Another pass would start new ones."""
        self._passes += 1
        self._executor.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _numbered_batches(self, rest: Rest, plan: Plan) -> Iterator[tuple[int, Any]]:
        """Each batch with the steps taken so far. A rank that is alone leaves out an empty one."""
        steps, in_step = iter(rest), plan.place.world_size > 1
        if in_step and self._executor.job.skips:
            steps = map(marking_repeats, steps)
        count = SkipCount(self._max_bad_share, self._rules.batch_size, len(rest))
        for taken, batch in enumerate(self._executor.map(steps), 1):
            if isinstance(batch, Partial):
                self._skipped += len(batch.causes)
                count.add(batch, taken)
                if batch.emptied and not in_step:
                    continue
                batch = batch.batch
            yield taken, batch
        if not in_step and len(rest) == len(self):
            count.require_some()

    def _restore(self, position: Position) -> None:
        self._position = self._restored = position
        self._next = Position(position.epoch + 1) if position.finished else position
        self._sought_step = None

    def _plan(self) -> Plan:
        place = self._ranks.find()
        if self._current_plan is None or self._current_plan.place != place:
            self._current_plan = Plan(self._rules, self.source, place)
            if self._restored and self._sought_step is not None:  # a step is wider on more ranks
                self.seek(self._restored.epoch, self._sought_step)
        return self._current_plan

    def _tell_of_padding(self, rest: Rest) -> None:
        if rest.cut.tail != self._rules.tail and not self._told_of_padding:
            self._told_of_padding = True
            notice(
                "There are too few samples to give every rank one in each step, so batches are "
                'filled with repeats, which have "_valid" false.'
            )


class _Sampler:
    def __init__(self, loader: Loader) -> None:
        self.set_epoch = loader.set_epoch


def _position_after(steps: int, rest: Rest, plan: Plan) -> Position:
    done = rest.done_after(steps)
    if done is None:
        return Position(rest.epoch, finished=True)
    return Position(rest.epoch, done, layout=plan.layout if done else None)


def _count(value: int, what: str) -> int:
    if not hasattr(value, "__index__") or value < 0:
        raise ConfigError(f"{what} is {value!r}, but it should be a whole number from 0.")
    return operator.index(value)
