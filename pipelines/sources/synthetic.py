"""Numbers without files, for trying the loader itself."""

import time

from pipelines.components.options import Count, Seconds
from pipelines.components.registry import register
from pipelines.core.protocols import BuiltIn, Columns, Indices
from pipelines.core.work import Work


@register.source("synthetic")
class Synthetic(BuiltIn):
    """The numbers from 0 up, in the field `value`. For trying things out.

    Args:
        size: The number of samples.
        delay: The seconds that each sample takes, to imitate slow storage.
    """

    def __init__(self, size: Count = 1000, delay: Seconds = 0.0) -> None:
        self._size, self._delay = size, delay
        self.work = Work.WAITING if delay else Work.LIGHT

    def __len__(self) -> int:
        return self._size

    def read(self, indices: Indices) -> Columns:
        if self._delay:
            time.sleep(self._delay * len(indices))
        return {"value": indices.copy()}
