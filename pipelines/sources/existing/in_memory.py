"""Arrays and DataFrames in memory."""

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from pipelines.core.columns import as_numbers, digest, is_tensor, owned
from pipelines.core.errors import ConfigError, listed
from pipelines.core.protocols import Adapter, BuiltIn, Column, Columns, Indices
from pipelines.core.sample_structure import SampleStructure, as_fields
from pipelines.core.work import Work

# Saved states hold fingerprints, so this must never change.
_PROBES = 16


def fingerprint_of(read: Callable[[Indices], Any], size: int) -> str:
    return digest(read(np.arange(0, size, -(-size // _PROBES))))


class ArraySource(Adapter, BuiltIn):
    """An array, a tuple of arrays, or a mapping from field to an array or a list."""

    work = Work.LIGHT

    def __init__(self, wrapped: Any, arrays: Any) -> None:
        self.wrapped = wrapped
        self._columns = {name: _by_position(each) for name, each in as_fields(arrays).items()}
        if not isinstance(arrays, np.ndarray | Mapping) and not is_tensor(arrays):
            self.structure = SampleStructure.of(arrays)
        lengths = {name: _length(column) for name, column in self._columns.items()}
        if len(set(lengths.values())) != 1 or None in lengths.values():
            found = listed(f"{name}: {length}" for name, length in lengths.items())
            raise ConfigError(
                f"The lengths of the source's fields are {found or 'none'}.\nGive each an array "
                "or a list with an item for each sample. A config goes first: build(config)."
            )

    def __len__(self) -> int:
        return len(next(iter(self._columns.values())))

    def read(self, indices: Indices) -> Columns:
        return {name: self._take(column, indices) for name, column in self._columns.items()}

    def _take(self, column: Any, indices: Indices) -> Column:
        if isinstance(column, np.ndarray) and column.dtype != object:
            taken = column[indices]
            return taken if isinstance(taken, np.ma.MaskedArray) else np.asarray(taken)
        return owned([column[at] for at in indices.tolist()])

    def fingerprint(self) -> str:
        return fingerprint_of(self.read, len(self))


class TensorDatasetSource(ArraySource):
    """Takes a batch from each tensor at once, where the Dataset would go item by item."""

    def __init__(self, dataset: Any) -> None:
        super().__init__(dataset, dataset.tensors)


class FrameSource(ArraySource):
    """The columns of a DataFrame, by position. Its index is left out."""

    def __init__(self, frame: Any) -> None:
        names = [str(name) for name in frame.columns]
        if len(set(names)) < len(names):
            raise ConfigError(f"The DataFrame repeats a column: {listed(names)}.\nRename one.")
        columns = [series for _, series in frame.items()]
        super().__init__(frame, dict(zip(names, columns, strict=True)))

    def _take(self, column: Any, indices: Indices) -> Column:
        if isinstance(column, np.ndarray):
            return super()._take(column, indices)
        taken = column.take(indices)
        pairs = zip(taken.tolist(), taken.isna().tolist(), strict=True)
        return owned([None if missing else value for value, missing in pairs])


def _by_position(column: Any) -> Any:
    if is_tensor(column):
        return as_numbers(column)
    if not hasattr(column, "iloc"):
        return column
    if column.ndim > 1:  # a DataFrame of features
        return column.to_numpy()
    plain = isinstance(column.dtype, np.dtype) and column.dtype.kind in "biufc"
    return column.to_numpy() if plain else column.array


def _length(column: Any) -> int | None:
    is_column = np.iterable(column) and not isinstance(column, str | bytes | Mapping)
    return len(column) if is_column and hasattr(column, "__len__") else None
