"""The first stage of a job: the samples of a step, as columns."""

import numpy as np

from pipelines.core.columns import merged, owned, to_columns
from pipelines.core.errors import DataError, SampleError
from pipelines.core.global_generators import seed_all
from pipelines.core.protocols import Columns
from pipelines.core.sample_structure import WHOLE, columns_of
from pipelines.core.steps import Step, StreamedStep
from pipelines.core.work import Work
from pipelines.sources.resolved import ResolvedSource


class Reader:
    """Asks the source for a whole batch or, where it is `seeded`, for one sample at a time."""

    def __init__(self, source: ResolvedSource, seed: int = 0, copy: bool = True) -> None:
        self._source, self._seed, self._copy = source, seed, copy
        self.work = source.capabilities.work

    def __call__(self, step: Step, seeded: bool = False) -> Columns:
        if not (seeded and self.work is Work.UNKNOWN):
            return self._source.read(step.indices, self._copy)
        parts = []
        for position, key in enumerate(step.keys(self._seed, "source").tolist()):
            seed_all(key)
            try:
                parts.append(self._source.read(step.indices[position : position + 1], self._copy))
            except SampleError as error:
                error.position = position
                raise
        order = np.arange(len(parts))
        return {name: merged(list(column), order) for name, column in to_columns(parts).items()}


class StreamedReader:
    """Takes the samples that came with the step. A stream gives an error in place of a bad one."""

    work = Work.LIGHT

    def __init__(self, whole: bool = False, copy: bool = True) -> None:
        self._whole, self._copy = whole, copy

    def __call__(self, step: Step, seeded: bool = False) -> Columns:
        assert isinstance(step, StreamedStep)
        items = step.samples()
        for item in items:
            if isinstance(item, DataError):
                raise item
        columns: Columns = {WHOLE: items} if self._whole else columns_of(items)
        # A batch may be made twice, and a transform may work in place.
        return {name: owned(each) for name, each in columns.items()} if self._copy else columns
