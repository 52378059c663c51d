"""Makes sure that a batch under `loader.group_by` has come out with one value."""

from collections.abc import Callable

import numpy as np

from pipelines.core.errors import ConfigError, listed
from pipelines.core.protocols import Columns
from pipelines.core.steps import Step


class GroupCheck:
    def __init__(self, field: str, then: Callable[[Columns, Step], Columns] | None = None) -> None:
        self._field, self._then = field, then

    def __call__(self, columns: Columns, step: Step) -> Columns:
        """A field that has become tokens or mixed labels since it was grouped by is let through."""
        column = columns.get(self._field, ())
        kinds = str, int, float, np.number, np.bool_
        values = {each for each in column if isinstance(each, kinds) and each == each}
        if len(values) > 1:
            raise ConfigError(
                f'loader.group_by: a batch has come out with "{self._field}" as '
                f"{listed(sorted(map(str, values)))}, since a transform changes it or it depends "
                "on chance.\nMake it before any random transform, and change it no more."
            )
        return self._then(columns, step) if self._then else columns
