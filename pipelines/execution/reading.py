"""Asks a source for a batch. A plugin's answer is checked and copied."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from pipelines.columns import as_numbers, is_tensor
from pipelines.errors import ConfigError, DataError, describe, listed
from pipelines.protocols import Column, Columns, Source, Step, Work, work_of


class Reader:
    def __init__(self, source: Source) -> None:
        self._source = source
        self.work = work_of(source)

    def __call__(self, step: Step) -> Columns:
        source, indices = self._source, step.indices
        if self.work is not Work.UNKNOWN:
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
    return [_copied(value) for value in column]


def _copied(value: Any) -> Any:
    if isinstance(value, np.ndarray):
        return np.array(value)
    return value.clone() if is_tensor(value) else value
