"""The last stage of a job: makes a batch of columns, or has the user's function make it."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.batch.causal_lm import CausalLm
from pipelines.batch.stacking import nested, stacked
from pipelines.core.columns import is_numeric, to_samples
from pipelines.core.errors import SampleError
from pipelines.core.global_generators import seed_all
from pipelines.core.number_types import widened
from pipelines.core.protocols import Column, Columns
from pipelines.core.sample_structure import WHOLE, SampleStructure, as_fields
from pipelines.core.steps import Step, StreamedStep
from pipelines.core.work import Work
from pipelines.sources.resolved import ResolvedSource


class Collator:
    """Samples from existing code get their structure back, and what they nest is stacked."""

    def __init__(
        self,
        source: ResolvedSource,
        custom: Callable[[list[Any]], Any] | None,
        with_index: bool,
        seed: int,
        arrange: Callable[[Columns, Step], Columns] | None,
        field_types: Mapping[str, Any],
    ) -> None:
        self._source, self._custom, self._with_index = source, custom, with_index
        self._seed, self._arrange, self._field_types = seed, arrange, field_types
        self.work = Work.LIGHT if custom is None or isinstance(custom, CausalLm) else Work.UNKNOWN

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Any:
        if self._with_index and self._source.capabilities.is_mix:
            columns["_source"], columns["_index"] = self._source.origins(step.indices)
        elif self._with_index:
            columns["_index"] = step.indices.copy()
        if step.repeats is not None:
            columns["_valid"] = step.repeats == 0
        if self._arrange:
            columns = self._arrange(columns, step)
        if isinstance(self._custom, CausalLm):
            return self._custom.of_columns(columns)
        if self._custom is None:
            structure = self._structure(step)
            stack = nested if structure else stacked
            batch = {
                name: _typed(name, column, self._field_types[name])
                if name in self._field_types and _is_as_read(column)
                else stack(name, column)
                for name, column in columns.items()
            }
            return structure.restore(batch) if structure else batch
        samples = to_samples(columns, len(next(iter(columns.values()), step.indices)))
        if WHOLE in columns:
            samples = [_with_added(each.pop(WHOLE), each) for each in samples]
        elif structure := self._structure(step):
            samples = [structure.restore(each) for each in samples]
        if seeded:
            seed_all(int(step.keys(self._seed, "collate")[0]))
        return self._custom(samples)

    def _structure(self, step: Step) -> SampleStructure | None:
        if isinstance(step, StreamedStep):
            return SampleStructure.of(step.by_index[int(step.indices[0])])
        return self._source.structure


def _is_as_read(column: Column) -> bool:
    """And not what a transform such as `tokenize` has made of it."""
    return type(column) is list and type(column[0]) in (int, float, bool, list)


def _typed(name: str, column: Column, kind: Any) -> Any:
    if kind is list:
        return column
    values = stacked(name, column)
    if is_numeric(values):
        with suppress(SampleError):  # it stays exact, and the change of type is told
            return widened(name, values, np.dtype(kind), 0)
    return values


def _with_added(item: Any, added: dict[str, Any]) -> Any:
    return (
        SampleStructure.of(item).restore(as_fields(item) | added)
        if added and item is not None
        else item
    )
