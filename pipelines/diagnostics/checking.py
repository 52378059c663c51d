"""Reads and transforms every sample once, and finds all that is wrong."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np

from pipelines.assembly.pipeline import Pipeline, assemble
from pipelines.batch.job import Job
from pipelines.components.options import instantiate
from pipelines.config.settings import LoaderSettings
from pipelines.core.errors import DataError, counted, first_line, is_outage
from pipelines.core.progress import bar
from pipelines.core.ranks import ALONE
from pipelines.core.steps import Step
from pipelines.core.work import Work
from pipelines.diagnostics.examining import CollateFailure, Examiner, Found, Variants
from pipelines.diagnostics.variations import changed, steps_from
from pipelines.feeds.position import Position
from pipelines.sources.resolved import ResolvedSource
from pipelines.system.cores import usable_cores
from pipelines.transforms.padding import Pad
from pipelines.workers.executor import Executor

_LIGHT_STEPS_JOINED = 32
_SAMPLES_KEPT_OF_A_VARIANT = 1000


class DataCheck:
    """Iterating gives a line for each fault, as it is found."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._asked = instantiate(LoaderSettings, config.get("loader") or {}, "loader")
        if self._asked.group_by:  # which is left out below, so its own faults would not show
            assemble(changed(config, loader={"on_error": "skip", "max_bad_share": 1}))
        self._pipeline = _going_through_everything(config)
        self._failure: DataError | None = None
        self.samples, self.doubts = 0, self._pipeline.doubts

    def __iter__(self) -> Iterator[str]:
        source, executor, agreement = self._pipeline.job.source, self._executor(), _Agreement()
        total, shown = self._pipeline.feed.samples(ALONE, 0), self._asked.progress is not False
        answers = executor.map_fetching_ahead(self._steps())
        try:
            with bar("Checking", unit="samples", total=total, shown=shown) as counter:
                for step, findings in answers:
                    for found in findings:
                        agreement.add(found.variants)
                        yield from (_placed(source, *each) for each in sorted(found.faults))
                    self.samples += len(step.indices)
                    counter.update(len(step.indices))
                yield from (_placed(source, *each) for each in sorted(agreement.misfits()))
        finally:
            executor.close()
        if self._failure:
            raise self._failure

    def _executor(self) -> Executor:
        job, worker_settings = self._pipeline.job, self._pipeline.worker_settings
        pads = [each for each, _ in self._pipeline.transforms.values() if isinstance(each, Pad)]
        # It may rely on batches of one group, and those made here mix the groups.
        tries_collate = self._pipeline.has_own_collate and not self._asked.group_by
        collate = job.collate if tries_collate else None
        examine = Examiner(self._asked, pads, job.source.capabilities.is_existing, collate)
        if worker_settings.adaptive and job.work is Work.LIGHT and usable_cores() > 1:
            worker_settings = replace(
                worker_settings, mode="process"
            )  # only findings travel back, so it pays
        checking = _CheckingJob(job.source, job.read, job.transform, examine, False, job.read_ahead)
        return Executor(checking, worker_settings, self._pipeline.prefetcher)

    def _steps(self) -> Iterator[Step]:
        """Cheap samples go in larger batches, or handing them out would take longest."""
        steps, source = steps_from(self._pipeline, ALONE, Position(0)), self._pipeline.job.source
        try:
            if source.capabilities.work is not Work.LIGHT or self._pipeline.has_own_collate:
                yield from steps
            while group := list(islice(steps, _LIGHT_STEPS_JOINED)):
                yield Step(0, np.concatenate([step.indices for step in group]))
        except DataError as error:  # a stream has failed, but what came before is still checked
            self._failure = error


def _going_through_everything(config: Mapping[str, Any]) -> Pipeline:
    plain: dict[str, Any] = dict.fromkeys(("max_tokens", "pack", "balance", "shuffle_block"))
    plain["skip_steps"] = plain["group_by"] = None
    plain |= {"shuffle": False, "drop_last": False, "on_error": "skip", "batch_size": 32}
    config = {**changed(config, loader=plain), "sharding": None}
    if (config.get("source") or {}).get("type") == "mix":
        config = changed(
            config, source=dict.fromkeys(("weights", "temperature", "size", "by", "stages"))
        )
    return assemble(config)


def _placed(source: ResolvedSource, index: int, fault: str) -> str:
    place = source.place_of(index)
    has_own_place = place in fault or re.match(r".*, line \d+", fault)
    return fault if has_own_place else f"{place}: {fault}"


class _CheckingJob(Job):
    def _attempt(self, step: Step, seeded: bool) -> list[Found]:
        """Halves a batch that fails, until the samples to blame stand alone."""
        try:
            return [super()._attempt(step, seeded)]
        except DataError as error:
            if is_outage(error):
                raise
            failure = error
        found, count, index = [], len(step.indices), int(step.indices[0])
        if count > 1:
            for half in (slice(count // 2), slice(count // 2, None)):
                found += self._attempt(step.part(half), seeded)
        fault = first_line(str(failure))
        if isinstance(failure, CollateFailure) and not any(each.faults for each in found):
            company = f", with the {counted(count - 1, 'sample')} after it" if count > 1 else ""
            return [Found([(index, f"{self.source.place_of(index)}{company}: {fault}")], {})]
        return found or [Found([(index, fault)], {})]


class _Agreement:
    """Samples that are fine alone may still not fit into one batch."""

    def __init__(self) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        self._samples: dict[tuple[str, str], list[int]] = defaultdict(list)

    def add(self, variants: Variants) -> None:
        for aspect, each in variants.items():
            for variant, indices in each.items():
                self._counts[aspect][variant] += len(indices)
                kept = self._samples[aspect, variant]
                kept += indices[: _SAMPLES_KEPT_OF_A_VARIANT - len(kept)]

    def misfits(self) -> Iterator[tuple[int, str]]:
        """Where most samples agree, each that does not. Else the config is to blame, once."""
        for aspect, counts in self._counts.items():
            (usual, count), *others = counts.most_common()
            odd = sorted((at, each) for each, _ in others for at in self._samples[aspect, each])
            named = odd if 2 * count > counts.total() else odd[:1]
            unnamed = counts.total() - count - len(named)
            for index, variant in named:
                fault = f"{aspect} {variant}, but most often {usual}."
                if unnamed and index == named[-1][0]:
                    fault += f" {unnamed:,} more samples differ: pad, scale or crop them."
                yield index, fault
