"""The class of each sample: from the source if it knows them, else from one cached pass."""

from contextlib import suppress
from functools import partial
from typing import IO, Any

import numpy as np

from pipelines.assembly.prepass import Prepass, column_of
from pipelines.core.columns import as_numbers
from pipelines.core.errors import SampleError
from pipelines.core.protocols import Column, Columns, Indices
from pipelines.plan.subsets import Members


def find_classes(prepass: Prepass, field: str, option: str) -> Indices:
    """A number for each sample's value of a field, by first appearance. -1 if it is skipped."""
    source, numbers = prepass.source, dict[Any, int]()

    def numbered(values: list[Any]) -> list[int]:
        return [numbers.setdefault(value, len(numbers)) for value in values]

    if (known := source.column(field)) is not None:
        with suppress(SampleError):  # the pass will name or skip it
            return np.array(numbered(_hashable(known)), np.int64)

    def build(out: IO[bytes]) -> None:
        classes, measure = np.full(source.size, -1), partial(_values_of, field, option)
        for indices, values, _ in prepass.run({}, measure, Members.first(source.size), "classes"):
            classes[indices] = numbered(values or [])
        out.write(classes.data)

    return prepass.cached({}, f"classes {field}", build).values


def _values_of(field: str, option: str, columns: Columns) -> list[Any]:
    return _hashable(column_of(columns, field, option))


def _hashable(column: Column) -> list[Any]:
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuU":
        return list(column.tolist())
    values = (value if type(value) is str else as_numbers(value) for value in column)
    plain = [value.tolist() if isinstance(value, np.ndarray) else value for value in values]
    for position, value in enumerate(plain):
        if value is None or value != value:  # null or NaN
            fix = "Give it one, or pass loader.on_error=skip."
            raise SampleError(position, f"it has no class.\n{fix}")
    return [value if isinstance(value, str | int) else repr(value) for value in plain]
