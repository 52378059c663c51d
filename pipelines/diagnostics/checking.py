"""Reads and transforms every sample once, and finds all that is wrong."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from itertools import islice
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pipelines.assembly.pipeline import Pipeline, assemble
from pipelines.columns import as_numbers, is_numeric
from pipelines.config.settings import LoaderSettings
from pipelines.diagnostics.stepping import changed, steps_from
from pipelines.errors import DataError, counted, first_line, place_of
from pipelines.execution.cores import usable_cores
from pipelines.execution.executor import Executor
from pipelines.execution.job import Job
from pipelines.options import instantiate
from pipelines.progress import bar
from pipelines.protocols import Column, Columns, Step, Work, work_of
from pipelines.ranks import ALONE
from pipelines.state import Position

_LIGHT_SAMPLES_AT_A_TIME = 1024
_SAMPLES_KEPT_OF_A_LAYOUT = 1000

_Layout: TypeAlias = tuple[tuple[str, tuple[int, ...] | None], ...]
"""The fields of a sample, with the shapes of those that are to be stacked."""


class _Found(NamedTuple):
    faults: list[tuple[int, str]]
    """Each after its sample's number, or after -1 if it names its own place."""
    layouts: dict[_Layout, list[int]]


class Findings:
    """Iterating gives a line for each fault, as it is found."""

    def __init__(self, config: Mapping[str, Any]) -> None:
        self._asked = instantiate(LoaderSettings, config.get("loader") or {}, "loader")
        self._pipeline = _going_through_everything(config)
        self.samples = 0

    def __iter__(self) -> Iterator[str]:
        pipeline, asked = self._pipeline, self._asked
        job, wishes = pipeline.job, pipeline.wishes
        stacks = not asked.pack and (asked.batch_size > 1 or bool(asked.max_tokens))
        examine = _Examining(asked.length_fields, asked.max_tokens, stacks)
        if wishes.adaptive and job.work is Work.LIGHT and usable_cores() > 1:
            wishes = replace(wishes, mode="process")  # only findings travel back, so it pays
        checking = _CheckingJob(job.source, job.read, job.transform, examine, False, job.read_ahead)
        executor, layouts = Executor(checking, wishes), _Layouts(job.source)
        steps = _joined(steps_from(pipeline, ALONE, Position(0)), work_of(job.source))
        total, shown = pipeline.feed.samples(ALONE, 0), asked.progress is not False
        try:
            with bar("Checking", unit="samples", total=total, shown=shown) as counter:
                for step, findings in executor.map(steps):
                    for found in findings:
                        layouts.add(found.layouts)
                        for index, fault in sorted(found.faults):
                            yield f"{place_of(job.source, index)}: {fault}" if index >= 0 else fault
                    self.samples += len(step.indices)
                    counter.update(len(step.indices))
        finally:
            executor.close()
        yield from layouts.misfits()


def _going_through_everything(config: Mapping[str, Any]) -> Pipeline:
    plain: dict[str, Any] = dict.fromkeys(("max_tokens", "pack", "balance", "shuffle_block"))
    plain |= {"shuffle": False, "drop_last": False, "on_error": "skip", "batch_size": 32}
    config = {**changed(config, loader=plain), "sharding": None}
    if (config.get("source") or {}).get("type") == "mix":
        config = changed(config, source=dict.fromkeys(("weights", "temperature", "size")))
    return assemble(config)


def _joined(steps: Iterator[Step], work: Work) -> Iterator[Step]:
    """Cheap samples go in larger batches, or handing them out would take longest."""
    count = _LIGHT_SAMPLES_AT_A_TIME // 32 if work is Work.LIGHT else 1
    while group := list(islice(steps, count)):
        indices = np.concatenate([step.indices for step in group])
        yield group[0] if count == 1 else Step(0, indices, None)


class _CheckingJob(Job):
    def _attempt(self, step: Step) -> list[_Found]:
        """Halves a batch that fails, until the samples to blame stand alone."""
        try:
            return [super()._attempt(step)]
        except DataError as error:
            if len(step.indices) == 1:
                return [_Found([(-1, first_line(str(error)))], {})]
        half = len(step.indices) // 2
        return self._attempt(step.part(slice(half))) + self._attempt(step.part(slice(half, None)))


@dataclass(frozen=True)
class _Examining:
    length_fields: list[str]
    max_tokens: int | None
    stacks: bool
    work = Work.LIGHT

    def __call__(self, columns: Columns, step: Step) -> _Found:
        indices, faults, shapes = step.indices.tolist(), [], []
        for name, column in columns.items():
            values = column if isinstance(column, np.ndarray) else list(map(as_numbers, column))
            problems = [*_not_finite(values), *self._too_long(name, values, columns)]
            faults += [(indices[at], f'"{name}" {problem}.') for at, problem in problems]
            is_padded = f"{name}_mask" in columns or str(name).removesuffix(
                "_mask"
            ) in columns.keys() - {name}
            shapes.append(
                _shapes(values) if self.stacks and not is_padded else [None] * len(indices)
            )
        layouts, names = defaultdict(list), list(map(str, columns))
        for index, *own in zip(indices, *shapes, strict=True):
            layouts[tuple(own)].append(index)
        named = {tuple(sorted(zip(names, own, strict=True))): each for own, each in layouts.items()}
        return _Found(faults, named)

    def _too_long(self, name: str, values: Column, columns: Columns) -> Iterator[tuple[int, str]]:
        mask = columns.get(f"{name}_mask")
        if self.max_tokens and (
            name in self.length_fields or (mask is not None and not self.length_fields)
        ):
            lengths = map(np.size, values) if mask is None else np.sum(mask, axis=1).tolist()
            for at, length in enumerate(lengths):
                if length > self.max_tokens:
                    yield at, f"has {length:,} elements, more than loader.max_tokens"


def _shapes(values: Column) -> list[tuple[int, ...] | None]:
    if isinstance(values, np.ndarray):
        return [values.shape[1:] if is_numeric(values) else None] * len(values)
    return [value.shape if is_numeric(value) else None for value in values]


def _not_finite(values: Column) -> Iterator[tuple[int, str]]:
    if isinstance(values, np.ndarray) and values.dtype != object and not _count_odd(values):
        return
    for at, value in enumerate(values):
        if type(value) is not str and (odd := _count_odd(value)):
            yield (
                at,
                f"holds {counted(odd, 'value')} that {'is' if odd == 1 else 'are'} NaN or infinite",
            )


def _count_odd(value: Any) -> int:
    value = as_numbers(value)
    if isinstance(value, Mapping | list | tuple):
        return sum(map(_count_odd, value.values() if isinstance(value, Mapping) else value))
    is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fc"
    return int(value.size - np.count_nonzero(np.isfinite(value))) if is_float else 0


class _Layouts:
    """Samples that are fine alone may still not fit into one batch."""

    def __init__(self, source: Any) -> None:
        self._source = source
        self._counts: dict[_Layout, int] = defaultdict(int)
        self._samples: dict[_Layout, list[int]] = defaultdict(list)

    def add(self, layouts: dict[_Layout, list[int]]) -> None:
        for layout, indices in layouts.items():
            self._counts[layout] += len(indices)
            self._samples[layout] += indices[
                : _SAMPLES_KEPT_OF_A_LAYOUT - len(self._samples[layout])
            ]

    def misfits(self) -> Iterator[str]:
        if len(self._counts) < 2:
            return
        usual, total = max(self._counts, key=self._counts.__getitem__), sum(self._counts.values())
        odd = sorted(
            (index, each) for each in self._counts.keys() - {usual} for index in self._samples[each]
        )
        count = total - self._counts[usual]
        is_widespread = count > len(odd) or count > max(20, total // 10)
        for index, layout in odd[:1] if is_widespread else odd:
            own, common = dict(layout), dict(usual)
            name = next(n for n in {**own, **common} if own.get(n, 0) != common.get(n, 0))
            line = f'"{name}" is {_spelled(own, name)}, but most often {_spelled(common, name)}.'
            more = f" {count - 1:,} more samples differ: pad, scale or crop them." * is_widespread
            yield f"{place_of(self._source, index)}: {line}{more}"


def _spelled(layout: dict[str, tuple[int, ...] | None], name: str) -> str:
    if name not in layout:
        return "missing"
    return "no number" if layout[name] is None else f"of the shape {layout[name]}"
