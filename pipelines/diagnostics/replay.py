"""Makes one batch again, exactly as training saw it."""

import copy
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from pipelines.assembly.collate import Collate
from pipelines.assembly.pipeline import Pipeline
from pipelines.batch.skipping import PartialBatch
from pipelines.core.declared import Declared, kind_of
from pipelines.core.deferred import realised
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Columns, Sample
from pipelines.core.ranks import Placement, RankFinder
from pipelines.core.sample_structure import flat_fields
from pipelines.core.steps import Step
from pipelines.core.work import work_of
from pipelines.diagnostics.variations import steps_from, world_of


@dataclass(frozen=True)
class Replayed:
    epoch: int
    step: int
    place: Placement
    batch: Any
    rows: list[Sample]
    origins: list[list[str]]
    """For each row, where its samples came from. Only a packed row has several."""
    skipped: list[str]
    kinds: dict[str, type[Declared]]
    """Of the fields that are declared as boxes or masks, which a batch no longer shows."""

    @property
    def title(self) -> str:
        title, (rank, world_size) = f"Epoch {self.epoch}, step {self.step:,}", self.place
        return f"{title}, rank {rank} of {world_size}" if world_size > 1 else title


def replay(pipeline: Pipeline, epoch: int | None, step: int) -> Replayed:
    """Without an epoch, `step` counts from the start of training."""
    place, job = RankFinder(*world_of(pipeline)).find(), pipeline.job
    if epoch is None:
        epoch = 0
        while (steps := pipeline.feed.steps(place, epoch)) and step >= steps:
            epoch, step = epoch + 1, step - steps
    start = pipeline.feed.position_at(place, epoch, step)
    planned = None if start.finished else next(steps_from(pipeline, place, start), None)
    if planned is None:
        raise ConfigError(
            f"Rank {place.rank} has no step {step:,} in epoch {epoch}.\nSteps count from 0."
        )
    if job.skips and place.world_size > 1:
        planned = planned.marking_repeats()
    given: list[Any] = []
    if collate := pipeline.collate:
        job = replace(job, collate=pipeline.collator_with(partial(_noting, given, collate)))
    noting = _NotingKinds(job.collate)
    # Skipping shows the rest of a batch that fails. Stacked pictures would have lost their kinds.
    job = replace(job, collate=noting, skips=True, realise=realised)
    batch = job(planned)
    skipped: list[str] = []
    if isinstance(batch, PartialBatch):
        batch, skipped, _, planned = batch
    numbers = planned.rows().tolist()
    origins: list[list[str]] = [[] for _ in set(numbers)]
    for number, index in zip(numbers, planned.indices.tolist(), strict=True):
        origins[number].append(job.source.place_of(index))
    if collate:
        rows = list(map(flat_fields, given[: len(origins)]))
    else:
        fields = flat_fields(batch) if origins else {}
        rows = [{name: each[at] for name, each in fields.items()} for at in range(len(origins))]
    return Replayed(epoch, step, place, batch, rows, origins, skipped, noting.kinds)


class _NotingKinds:
    def __init__(self, collate: Callable[[Columns, Step, bool], Any]) -> None:
        self._collate, self.work = collate, work_of(collate)
        self.kinds: dict[str, type[Declared]] = {}

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Any:
        self.kinds = {name: kind for name, each in columns.items() if (kind := kind_of(each[0]))}
        return self._collate(columns, step, seeded)


def _noting(given: list[Any], collate: Collate, samples: list[Any]) -> Any:
    """What a user's function makes need not have rows, so the samples that it got are shown."""
    copies = copy.deepcopy(samples)
    batch = collate(samples)
    given[:] = copies
    return batch
