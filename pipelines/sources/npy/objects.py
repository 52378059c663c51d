"""Object arrays, which are pickles: each file is loaded whole at its first use, and kept."""

import copy
import pickle
from typing import Any

import numpy as np

from pipelines.core.errors import DataError, describe
from pipelines.core.protocols import Array
from pipelines.storage.file_set import FileSet


class Unpickler:
    def __init__(self, files: FileSet, names: Any) -> None:
        self._files, self._names = files, names
        self._loaded: dict[int, Array] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Unpickler, (self._files, self._names)

    def value(self, number: int, offset: int, row: int | None) -> Any:
        """One row, or with None the whole array. A copy, since transforms may change it."""
        if number not in self._loaded:
            data = self._files.reader.read(number, offset, self._files.sizes.item(number))
            try:
                self._loaded[number] = np.asarray(pickle.loads(data, encoding="latin1"))
            except Exception as error:
                raise DataError(
                    f"{self._names[number]} cannot be unpickled: {describe(error)}.\n"
                    "Copy it again, or install the package that defines its objects."
                ) from None
        value = self._loaded[number] if row is None else self._loaded[number][row]
        holds_objects = isinstance(value, np.ndarray) and value.dtype.hasobject
        return copy.deepcopy(value.tolist() if holds_objects else value)
