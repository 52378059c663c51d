"""A value that is several sequences, such as the ids of a list of texts."""

from typing import Any

import numpy as np

from pipelines.core.protocols import Array


class Sequences(list[Any]):
    """It stays a list even where its items happen to be equally long."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> Array:
        return np.fromiter(self, object, len(self))
