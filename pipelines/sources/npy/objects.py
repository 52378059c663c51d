"""Object arrays, which are pickles: each file is loaded whole at its first use, and kept."""

import copy
import io
import pickle
from typing import Any

import numpy as np

from pipelines.core.errors import DataError, describe
from pipelines.core.protocols import Array, Indices
from pipelines.storage.file_set import FileSet


class Unpickler:
    def __init__(self, files: FileSet, names: Any, extents: Indices) -> None:
        """`extents` has the start and the stop of the pickle in each file, and its rows."""
        self._files, self._names, self._extents = files, names, extents
        self._loaded: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpickler, (self._files, self._names, self._extents)

    def value(self, number: int, row: int | None) -> Any:
        """One row, or with None the whole array. A copy, since transforms may change it."""
        if number not in self._loaded:
            self._loaded[number] = self._load(number)
        value = self._loaded[number] if row is None else self._loaded[number][row]
        holds_objects = isinstance(value, np.ndarray) and value.dtype.hasobject
        return copy.deepcopy(value.tolist() if holds_objects else value)

    def _load(self, number: int) -> Array:
        start, stop, rows = self._extents[number].tolist()
        data = io.BytesIO(self._files.reader.read(number, start, stop - start))
        try:
            array = np.asarray(pickle.load(data, encoding="latin1"))
        except Exception as error:
            raise DataError(
                f"{self._names[number]} cannot be unpickled: {describe(error)}.\n"
                "Copy it again, or install the package that defines its objects."
            ) from None
        if data.read().strip(b"\0") or (len(array) if array.ndim else 1) != rows:
            raise DataError(
                f"{self._names[number]} holds other data than the {rows:,} rows that its header "
                "names.\nIf arrays were appended to it, save each in a file of its own."
            )
        return array
