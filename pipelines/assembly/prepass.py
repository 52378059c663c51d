"""One pass over a whole source, for what the plan must know before anything else is read."""

from collections.abc import Callable, Generator, Iterator
from contextlib import closing, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines.assembly.decoding import Decoding
from pipelines.assembly.left_out import LeftOut
from pipelines.assembly.prefetching import make_prefetcher, with_blocks_for_actors
from pipelines.assembly.source_transforms import for_all_sources, for_source
from pipelines.assembly.stages import make_stages
from pipelines.assembly.transforms import Transforms
from pipelines.batch.job import Job
from pipelines.batch.skipping import PartialBatch
from pipelines.cache_step.identity import Identity, identify
from pipelines.core import ranks
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, DataError, first_line, suggest
from pipelines.core.progress import bar
from pipelines.core.protocols import Column, Columns, Indices
from pipelines.core.retrying import may_pass
from pipelines.core.steps import Step
from pipelines.core.work import Work
from pipelines.plan.selection import STAND_INS
from pipelines.plan.subsets import Members
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage import store_for
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index, index_in_memory
from pipelines.workers.executor import Executor
from pipelines.workers.mode_choice import WorkerSettings

_VERSION = 2
_SAMPLES_AT_A_TIME = 1024
_PICTURES_AT_A_TIME = 32
_BYTES_AT_A_TIME = 4 << 20
_SAMPLES_TRIED_FIRST = 8


class Measurement(NamedTuple):
    """Of one batch."""

    indices: Indices
    """Its readable samples."""
    value: Any
    """What was measured of them, or None if there are none."""
    causes: dict[int, str]
    """Why each of the others is bad."""


class MeasuringStage:
    """Takes the place of collating, so that only the measures travel back from a worker."""

    work = Work.LIGHT
    steps: Transforms
    """Those that it runs itself, and that its results depend on."""

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Any:
        raise NotImplementedError


class _OfColumns(MeasuringStage):
    def __init__(self, measure: Callable[[Columns], Any]) -> None:
        self._measure, self.steps = measure, {}

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Any:
        return self._measure(columns)


class Question(NamedTuple):
    """What a pass is to find out about some samples."""

    label: str
    members: Members
    transforms: Transforms
    measure: Callable[[Columns], Any] | MeasuringStage
    """Runs in the workers, on each batch."""
    realises: bool = True
    """Whether `measure` gets arrays for deferred values. Making them finds damaged ones."""
    reads: list[str] | None = None
    """The only fields of the source that are needed, if that is known."""
    part: int | None = None
    """The one source of a mix that has all the members. The answer then holds in any mix."""

    @property
    def stage(self) -> MeasuringStage:
        measure = self.measure
        return measure if isinstance(measure, MeasuringStage) else _OfColumns(measure)


@dataclass(frozen=True)
class Prepass:
    source: ResolvedSource
    decoding: Decoding
    seed: int
    worker_settings: WorkerSettings
    context: Context
    left_out: LeftOut
    own_transforms: Transforms
    """Those of a mix's sources or, for one of these, its own."""

    def of_part(self, number: int) -> "Prepass":
        own = for_source(self.own_transforms, number)
        return replace(self, source=self.source.parts[number], own_transforms=own)

    @property
    def looks_for_damage(self) -> bool:
        """Whether lengths and classes take decoding, where a value's shape or a label would do.

        Saved states rely on plans without the source's damaged pictures. Under `decode`, which no
        such state has, the epoch skips them.
        """
        return self.context.skips_bad_samples and not self.decoding.fields

    def table(
        self,
        question: Question,
        name: str,
        as_rows: Callable[[Any], Any],
        rows: int,
        on_bad: Callable[[int, str], None],
        check: Callable[[Indices], None] = lambda table: None,
    ) -> Indices:
        """`rows` numbers for each member, or -1 for a bad one. It is kept for later runs.

        A failure may have passed by then, so bad samples are tried again at every start.
        """
        members, is_new = question.members, False

        def build(out: IO[bytes]) -> None:
            nonlocal is_new
            table, is_new = np.full((rows, len(members)), -1), True
            with self.run(question) as measurements:
                for indices, value, causes in measurements:
                    if len(indices):
                        table[:, members.count_below(indices)] = as_rows(value)
                    for index, cause in causes.items():
                        on_bad(index, cause)
            check(table)
            out.write(table.data)

        entry = self._entry(question, name)
        if entry is None:
            return index_in_memory(build).values.reshape(rows, -1)
        table = cached_index(*entry, build, shared=store_for(self.context).shared).values.reshape(
            rows, -1
        )
        if is_new or self._are_still_bad(question, members[np.flatnonzero(table[0] < 0)], on_bad):
            return table
        del table  # or some systems could not remove its file
        with suppress(OSError):
            entry[0].unlink()
            return cached_index(*entry, build).values.reshape(rows, -1)
        return index_in_memory(build).values.reshape(rows, -1)

    def about_first(self, question: Question, name: str, on_bad: Callable[[int, str], None]) -> Any:
        """What is measured of the first readable member, as JSON types, or None if all are bad.

        It is kept for later runs, since that sample may be a whole book.
        """

        def build(_: object) -> Any:
            members = question.members
            for tried in (members.limited(1), members.limited(_SAMPLES_TRIED_FIRST), members):
                with self.run(question._replace(members=tried)) as measurements:
                    for indices, value, causes in measurements:
                        if len(indices):
                            return value
                        for index, cause in causes.items():
                            on_bad(index, cause)
            raise _NoneReadable

        with suppress(_NoneReadable):
            if entry := self._entry(question, f"{name} {question.members[np.zeros(1, np.int64)]}"):
                return cached_index(*entry, build).facts
            return build(None)
        return None

    def _are_still_bad(
        self, question: Question, indices: Indices, on_bad: Callable[[int, str], None]
    ) -> bool:
        if not len(indices):
            return True
        causes: dict[int, str] = {}
        with self.run(question._replace(members=Members.listed(indices), label="")) as measurements:
            for measurement in measurements:
                if len(measurement.indices):
                    return False
                causes |= measurement.causes
        for index, cause in causes.items():
            on_bad(index, cause)
        return True

    def identity(self, transforms: Transforms, part: int | None) -> Identity | None:
        """Of what they make of the samples, if a change to those or to them would be noticed."""
        source = self.source
        if part is not None:
            source = source.parts[part]
            decoders = self.decoding.steps(source)
            steps = for_source(transforms, part).items()
            transforms = {name: decoders.get(name, each) for name, each in steps}
        steps_made = list(for_all_sources(transforms).values())
        is_named = None not in [e.options for e in source.parts] + [e.options for e in steps_made]
        is_watched = all(
            each.capabilities.has_fingerprint and not each.capabilities.is_existing
            for each in source.parts
        )
        return identify(source, steps_made, None, self.context) if is_named and is_watched else None

    def _entry(self, question: Question, name: str) -> tuple[Path, str] | None:
        """Its path and signature."""
        identity = self.identity(question.transforms | question.stage.steps, question.part)
        if identity is None:
            return None
        recipe = identity.recipe + ascii((name, self.context.skips_bad_samples)).encode()
        # Another name would orphan the entries that earlier releases have left.
        path = entry_path(self.context.cache_dir, "index", "survey", recipe)
        return path, f"{_VERSION} {identity.contents}"

    def run(
        self, question: Question, epoch: int = 0
    ) -> closing[Generator[Measurement, None, None]]:
        """Without a label it shows no progress."""
        return closing(self._measurements(question, epoch))

    def _measurements(self, question: Question, epoch: int) -> Generator[Measurement, None, None]:
        label, members, transforms = question.label, question.members, question.transforms
        source = self.source.narrowed_to(question.reads) if question.reads else self.source
        read, transform, read_ahead = make_stages(
            source, transforms, self.seed, self.context, part=question.part
        )
        skips, shown = self.context.skips_bad_samples, self.context.progress and bool(label)
        kind = _JobAmongRanks if skips and (ranks.launched() or ranks.ALONE).world_size > 1 else Job
        job = kind(source, read, transform, question.stage, skips, read_ahead)
        if not question.realises:
            job.realise = None
        settings = self.worker_settings
        # A few samples are not worth a cluster's start, but only workers may run a Dataset.
        if settings.team and not (label or source.capabilities.makes_items):
            settings = replace(settings, workers=0, team=None)
        spread, steps = members.spread(STAND_INS), self._steps(question, epoch)
        prefetcher = make_prefetcher(source, transforms, read, spread, "in order", self.context)
        executor = Executor(job, settings, with_blocks_for_actors(prefetcher, job, settings))
        answers = executor.map_fetching_ahead(steps)
        try:
            with bar(
                f"Finding {label}", unit="samples", total=len(members), shown=shown, any_rank=True
            ) as counter:
                for step, answer in answers:
                    yield _measurement(step, answer)
                    counter.update(len(step.indices))
        except _MayPass as error:
            raise DataError(
                f"{error}\nSuch a failure may not strike every rank, and ranks that leave out "
                "different samples would repeat and lose others. Start again once it has passed."
            ) from error
        finally:
            executor.close()

    def _steps(self, question: Question, epoch: int) -> Iterator[Step]:
        members, is_light = question.members, self.source.capabilities.work is Work.LIGHT
        stride = _SAMPLES_AT_A_TIME if is_light else _PICTURES_AT_A_TIME
        part = self.source.parts[question.part or 0]
        if isinstance(size := part.facts.get("bytes"), int) and not question.reads:
            # A thousand books at once would take gigabytes, and leave the other workers idle.
            stride = min(stride, max(1, _BYTES_AT_A_TIME * part.size // max(1, size)))
        for start in range(0, len(members), stride):
            yield Step(epoch, members[np.arange(start, min(start + stride, len(members)))])


def _measurement(step: Step, answer: Any) -> Measurement:
    if not isinstance(answer, PartialBatch):
        return Measurement(step.indices, answer, {})
    bad = np.setdiff1d(step.indices, answer.kept.indices).tolist()
    return Measurement(
        answer.kept.indices, answer.batch, dict(zip(bad, answer.causes, strict=True))
    )


class _NoneReadable(Exception):
    pass


class _MayPass(Exception):
    pass


class _JobAmongRanks(Job):
    """Skips only the failures that every rank will meet."""

    def _make(self, seeded: bool, step: Step) -> Any:
        try:
            return super()._make(seeded, step)
        except DataError as error:
            if may_pass(error):
                raise _MayPass(first_line(str(error))) from error
            raise


def column_of(columns: Columns, field: str, option: str) -> Column:
    """`option` is the key that named the field."""
    if field not in columns:
        raise ConfigError(f'{option}: there is no field "{field}". {suggest(field, columns)}')
    return columns[field]
