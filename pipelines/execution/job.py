"""The job that every worker runs: read, transform and collate one step."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pipelines.columns import as_numbers, is_tensor, to_samples
from pipelines.errors import ConfigError, DataError, SampleError, describe, listed
from pipelines.execution.collate import collate
from pipelines.protocols import Column, Columns, Indices, Sample, Source, Step, Work, work_of


@dataclass(frozen=True)
class Job:
    """A pure function from a step to a batch. It holds no open file, so it can be pickled."""

    source: Source
    transform: Callable[[Columns, Step], Columns]
    collate: Callable[[list[Sample]], Any] | None
    with_index: bool

    @property
    def work(self) -> Work:
        collating = Work.UNKNOWN if self.collate else Work.LIGHT
        return max(work_of(self.source), work_of(self.transform), collating)

    def __call__(self, step: Step) -> Any:
        try:
            columns = self.transform(self._read(step.indices), step)
            if self.with_index:
                columns["_index"] = step.indices.copy()
            if step.repeats is not None:
                columns["_valid"] = step.repeats == 0
            if self.collate:
                return self.collate(to_samples(columns, len(step.indices)))
            return collate(columns)
        except SampleError as error:
            place = self.locate(int(step.indices[error.position]))
            raise DataError(f"{place}: {error.message}") from error.__cause__

    def locate(self, index: int) -> str:
        locate = getattr(self.source, "locate", None)
        return str(locate(index)) if locate else f"Sample {index}"

    def name_batch(self, step: Step) -> str:
        first = f" (the first: {self.locate(int(step.indices[0]))})"
        return f"the samples {listed(step.indices, 64)}" + first * hasattr(self.source, "locate")

    def _read(self, indices: Indices) -> Columns:
        source = self.source
        if work_of(source) is not Work.UNKNOWN:
            columns: Columns = getattr(source, "read_lazily", source.read)(indices)
            return columns
        name = f"{type(source).__name__}.read"
        try:
            columns = source.read(indices.copy())
        except (ConfigError, DataError):
            raise
        except Exception as error:
            raise DataError(
                f"{name} failed on the samples {listed(indices)}: {describe(error)}"
            ) from error
        if not isinstance(columns, Mapping):
            raise ConfigError(
                f"{name} returned {type(columns).__name__}.\n"
                "Return a dict from field to an array or a list, with an item for each index."
            )
        for field, column in columns.items():
            length = len(column) if np.iterable(column) and not isinstance(column, str) else "no"
            if length != len(indices):
                raise DataError(
                    f'{name} returned {length} items in "{field}" for {len(indices)} indices.\n'
                    "Return one item for each index, in the same order."
                )
        return {field: _owned(column) for field, column in columns.items()}


def _owned(column: Any) -> Column:
    """A copy, since a plugin may return its own memory, which batches must not share."""
    column = as_numbers(column) if is_tensor(column) else column
    if isinstance(column, np.ndarray) and column.dtype != object:
        return np.array(column)
    return [
        np.array(value)
        if isinstance(value, np.ndarray)
        else value.clone()
        if is_tensor(value)
        else value
        for value in column
    ]
