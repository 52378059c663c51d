"""Makes a batch of columns: an array for numbers, a list for anything else."""

import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

import numpy as np

from pipelines.core import buffers
from pipelines.core.columns import as_numbers, is_numeric, is_tensor, to_samples
from pipelines.core.errors import SampleError
from pipelines.core.global_generators import seed_all
from pipelines.core.protocols import Column, Columns
from pipelines.core.sample_structure import WHOLE, SampleStructure, as_fields
from pipelines.core.steps import Step, StreamedStep
from pipelines.core.work import Work
from pipelines.sources.resolved import ResolvedSource

# Below this, turning each tensor into an array costs more than new memory for the batch.
_SMALL_TENSOR_BYTES = 32 * 1024


class Collator:
    """Samples from existing code get their structure back, and what they nest is stacked."""

    def __init__(
        self,
        source: ResolvedSource,
        custom: Callable[[list[Any]], Any] | None,
        with_index: bool,
        seed: int,
        arrange: Callable[[Columns, Step], Columns] | None,
    ) -> None:
        self._source, self._custom, self._with_index = source, custom, with_index
        self._seed, self._arrange = seed, arrange
        self.work = Work.UNKNOWN if custom else Work.LIGHT

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Any:
        if self._with_index and self._source.capabilities.is_mix:
            columns["_source"], columns["_index"] = self._source.origins(step.indices)
        elif self._with_index:
            columns["_index"] = step.indices.copy()
        if step.repeats is not None:
            columns["_valid"] = step.repeats == 0
        if self._arrange:
            columns = self._arrange(columns, step)
        if self._custom is None:
            structure = self._structure(step)
            stack = _nested if structure else stacked
            batch = {name: stack(name, column) for name, column in columns.items()}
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


def _with_added(item: Any, added: dict[str, Any]) -> Any:
    return (
        SampleStructure.of(item).restore(as_fields(item) | added)
        if added and item is not None
        else item
    )


def _nested(name: str, column: Any) -> Any:
    first = column[0]
    if isinstance(first, Mapping) and all(
        isinstance(value, Mapping) and value.keys() == first.keys() for value in column
    ):
        return {key: _nested(f"{name}.{key}", [value[key] for value in column]) for key in first}
    if all(isinstance(value, tuple) and len(value) == len(first) for value in column):
        structure, parts = SampleStructure.of(first), zip(*column, strict=True)
        pairs = zip(structure.names, parts, strict=True)
        return structure.restore({key: _nested(f"{name}.{key}", list(part)) for key, part in pairs})
    return stacked(name, column)


def stacked(name: str, column: Column) -> Any:
    if isinstance(column, np.ndarray):
        if not is_numeric(column):
            return stacked(name, list(column)) if column.dtype == object else column.tolist()
        flags = column.flags
        if flags.c_contiguous and flags.writeable and flags.aligned and column.dtype.isnative:
            return column
        return np.array(column, column.dtype.newbyteorder("="), order="C")
    if type(column[0]) is str:
        return column
    kind, *other_kinds = set(map(type, column))
    if not other_kinds and kind in (int, float, bool):
        return numbers if is_numeric(numbers := np.array(column)) else column
    if not other_kinds and is_tensor(column[0]) and column[0].nbytes < _SMALL_TENSOR_BYTES:
        with suppress(RuntimeError):  # shapes that differ are explained below
            return as_numbers(sys.modules["torch"].stack(column))
    values = [as_numbers(value) for value in column]
    if not all(is_numeric(value) or is_tensor(value) for value in values):
        return [v.tolist() if isinstance(v, np.ndarray | np.generic) else v for v in column]
    for position, value in enumerate(values):
        if value.shape != values[0].shape:
            raise SampleError(position, _explain(name, tuple(value.shape), tuple(values[0].shape)))
    if is_tensor(values[0]):
        import torch

        return torch.stack(values)
    dtype = np.result_type(*{value.dtype for value in values}).newbyteorder("=")
    return np.stack(values, out=buffers.empty((len(values), *values[0].shape), dtype))


def _explain(name: str, shape: tuple[int, ...], other: tuple[int, ...]) -> str:
    fix = "Add the pad transform (transforms.pad.value=0)."
    if len(shape) == 3:
        fix = "Bring pictures to one size with scale and a crop, or add the pad transform."
    if len(shape) == 3 and shape[:2] == other[:2]:
        fix = "Give all pictures the same channels, as source.color does, or add the pad transform."
    return f'"{name}" has the shape {shape}, and {other} elsewhere in the batch.\n{fix}'
