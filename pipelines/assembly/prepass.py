"""One pass over a whole source, for what the plan must know before anything else is read."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from pipelines.assembly.stages import make_stages
from pipelines.assembly.transforms import Transforms
from pipelines.batch.job import Job
from pipelines.batch.skipping import PartialBatch
from pipelines.cache_step.identity import identify
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError, suggest
from pipelines.core.progress import bar
from pipelines.core.protocols import Column, Columns, Indices
from pipelines.core.steps import Step
from pipelines.core.work import Work
from pipelines.plan.subsets import Members
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import Builder, Index, cached_index, index_in_memory
from pipelines.workers.executor import Executor
from pipelines.workers.mode_choice import WorkerSettings

_VERSION = 1
_SAMPLES_AT_A_TIME = 1024
_PICTURES_AT_A_TIME = 32


class Measurement(NamedTuple):
    """Of one batch."""

    indices: Indices
    """Its readable samples."""
    value: Any
    """What was measured of them, or None if there are none."""
    causes: list[str]
    """Why the others are bad."""


@dataclass(frozen=True)
class Prepass:
    source: ResolvedSource
    seed: int
    worker_settings: WorkerSettings
    context: Context

    def cached(self, transforms: Transforms, what: str, build: Builder) -> Index:
        """Kept for later runs, if a change to the data or the transforms would be noticed."""
        parts = self.source.parts
        is_named = all(each.options is not None for each in parts) and all(
            each.options is not None for each in transforms.values()
        )
        is_watched = all(
            each.capabilities.has_fingerprint and not each.capabilities.is_existing
            for each in parts
        )
        identity = None
        if is_named and is_watched:
            identity = identify(self.source, list(transforms.values()), None, self.context)
        if identity is None:
            return index_in_memory(build)
        recipe = identity.recipe + ascii((what, self.context.skips_bad_samples)).encode()
        # Another name would orphan the entries that earlier releases have left.
        path = entry_path(self.context.cache_dir, "index", "survey", recipe)
        return cached_index(path, f"{_VERSION} {identity.contents}", build)

    def run(
        self,
        transforms: Transforms,
        measure: Callable[[Columns], Any],
        members: Members,
        label: str,
    ) -> Iterator[Measurement]:
        read, transform, read_ahead = make_stages(self.source, transforms, self.seed, self.context)
        skips, shown = self.context.skips_bad_samples, self.context.progress
        job = Job(self.source, read, transform, _MeasuringStage(measure), skips, read_ahead)
        executor = Executor(job, self.worker_settings)
        try:
            with bar(
                f"Finding {label}", unit="samples", total=len(members), shown=shown, any_rank=True
            ) as counter:
                for step, answer in executor.map(self._steps(members)):
                    if isinstance(answer, PartialBatch):
                        yield Measurement(answer.kept.indices, answer.batch, answer.causes)
                    else:
                        yield Measurement(step.indices, answer, [])
                    counter.update(len(step.indices))
        finally:
            executor.close()

    def _steps(self, members: Members) -> Iterator[Step]:
        is_light = self.source.capabilities.work is Work.LIGHT
        stride = _SAMPLES_AT_A_TIME if is_light else _PICTURES_AT_A_TIME
        for start in range(0, len(members), stride):
            yield Step(0, members[np.arange(start, min(start + stride, len(members)))])


@dataclass(frozen=True)
class _MeasuringStage:
    """Takes the place of collating, so that only the measures travel back from a worker."""

    measure: Callable[[Columns], Any]
    work = Work.LIGHT

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Any:
        return self.measure(columns)


def column_of(columns: Columns, field: str, option: str) -> Column:
    """`option` is the key that named the field."""
    if field not in columns:
        raise ConfigError(f'{option}: there is no field "{field}". {suggest(field, columns)}')
    return columns[field]
