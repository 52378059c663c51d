"""One pass over a whole source, for what the plan must know before anything else is read."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import IO, Any

import numpy as np

from pipelines.assembly.transforms import Steps, make_stages
from pipelines.batch.job import Job
from pipelines.batch.skipping import PartialBatch
from pipelines.cache_step.identity import Component, components_of, identify
from pipelines.core.columns import as_numbers
from pipelines.core.errors import ConfigError, SampleError, suggest
from pipelines.core.progress import bar
from pipelines.core.protocols import (
    Adapter,
    Column,
    Columns,
    Context,
    Indices,
    Step,
    Work,
    optional,
    work_of,
)
from pipelines.plan.subsets import Members
from pipelines.storage.cache.indexes import (
    Builder,
    Index,
    cached_index,
    entry_path,
    index_in_memory,
)
from pipelines.workers.executor import Executor
from pipelines.workers.mode_choice import WorkerSettings

_VERSION = 1
_SAMPLES_AT_A_TIME = 1024
_PICTURES_AT_A_TIME = 32


@dataclass(frozen=True)
class Prepass:
    origin: Component
    seed: int
    worker_settings: WorkerSettings
    context: Context

    def classes(self, field: str, option: str) -> Indices:
        """A number for each sample's value of a field, by first appearance. -1 if it is skipped."""
        source = self.origin[0]
        known = column(field) if (column := optional(source, "column")) else None
        numbers: dict[Any, int] = {}

        def numbered(values: list[Any]) -> list[int]:
            return [numbers.setdefault(value, len(numbers)) for value in values]

        if known is not None:
            with suppress(SampleError):  # the pass will name or skip it
                return np.array(numbered(_hashable(known)), np.int64)

        def build(out: IO[bytes]) -> None:
            classes = np.full(len(source), -1)
            measure = Measuring([field], option, _hashable)
            for indices, values, _ in self.measured(
                {}, measure, Members.first(len(source)), "classes"
            ):
                classes[indices] = numbered(values[0])
            out.write(classes.data)

        return self.cached({}, f"classes {field}", build).values

    def cached(self, steps: Steps, what: str, build: Builder) -> Index:
        """Kept for later runs, if a change to the data or the steps would be noticed."""
        sources = components_of(self.origin)
        is_named = all(given is not None for _, given in (*sources, *steps.values()))
        is_watched = all(
            optional(each, "fingerprint") and not isinstance(each, Adapter) for each, _ in sources
        )
        identity = (
            is_named and is_watched and identify(self.origin, [*steps.values()], None, self.context)
        )
        if not identity:
            return index_in_memory(build)
        recipe = identity.recipe + ascii((what, self.context.skips_bad_samples)).encode()
        path = entry_path(self.context.cache_dir, "index", "prepass", recipe)
        return cached_index(path, f"{_VERSION} {identity.contents}", build)

    def measured(
        self, steps: Steps, measure: "Measuring", members: Members, label: str
    ) -> Iterator[tuple[Indices, list[Any], list[str]]]:
        """For each batch: its readable samples, their fields' measures, and why others are bad."""
        source, skips = self.origin[0], self.context.skips_bad_samples
        read, transform, read_ahead = make_stages(self.origin, steps, self.seed, self.context)
        job = Job(source, read, transform, measure, skips, read_ahead)
        executor, size = Executor(job, self.worker_settings), len(members)
        stride = _SAMPLES_AT_A_TIME if work_of(source) is Work.LIGHT else _PICTURES_AT_A_TIME
        starts = range(0, size, stride)
        plan = (
            Step(0, members[np.arange(start, min(start + stride, size))], None) for start in starts
        )
        shown = self.context.progress
        try:
            with bar(
                f"Finding {label}", unit="samples", total=size, shown=shown, any_rank=True
            ) as b:
                for step, answer in executor.map(plan):
                    partial = (
                        answer
                        if isinstance(answer, PartialBatch)
                        else PartialBatch(answer, [], False, step)
                    )
                    indices, measures = partial.batch or (
                        step.indices[:0],
                        [[]] * len(measure.fields),
                    )
                    yield indices, measures, partial.causes
                    b.update(len(step.indices))
        finally:
            executor.close()


class Measuring:
    work = Work.LIGHT

    def __init__(self, fields: list[str], option: str, measure: Callable[[Column], Any]) -> None:
        self.fields, self._option, self._measure = fields, option, measure

    def __call__(self, columns: Columns, step: Step) -> tuple[Indices, list[Any]]:
        for field in self.fields:
            if field not in columns:
                raise ConfigError(
                    f'{self._option}: there is no field "{field}". {suggest(field, columns)}'
                )
        return step.indices, [self._measure(columns[field]) for field in self.fields]


def _hashable(column: Column) -> list[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuU":
        return list(column.tolist())
    values = (value if type(value) is str else as_numbers(value) for value in column)
    plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    for position in (at for at, value in enumerate(plain) if value is None or value != value):
        raise SampleError(position, "it has no class.\nGive it one, or pass loader.on_error=skip.")
    return [value if isinstance(value, str | int) else repr(value) for value in plain]
