"""Asks a source for a batch. The answer of other people's code is checked and copied."""

from collections.abc import Mapping

import numpy as np

from pipelines.core.columns import merged, owned, to_columns
from pipelines.core.errors import ConfigError, DataError, SampleError, describe, listed
from pipelines.core.global_generators import seed_all
from pipelines.core.protocols import (
    Columns,
    Indices,
    Source,
    Step,
    Work,
    is_built_in,
    unwrapped,
    work_of,
)
from pipelines.core.sample_structure import WHOLE, columns_of


class Reader:
    def __init__(self, source: Source, seed: int = 0, copies: bool = True) -> None:
        self._source, self._seed, self._copies = source, seed, copies
        self.work, self._trusted = work_of(source), is_built_in(source)

    def __call__(self, step: Step) -> Columns:
        if not (step.seeded and self.work is Work.UNKNOWN):
            return self.read(step.indices)
        parts = []
        for position, key in enumerate(step.keys(self._seed, "source").tolist()):
            seed_all(key)
            try:
                parts.append(self.read(step.indices[position : position + 1]))
            except SampleError as error:
                error.position = position
                raise
        order = np.arange(len(parts))
        return {name: merged(list(column), order) for name, column in to_columns(parts).items()}

    def read(self, indices: Indices) -> Columns:
        source = self._source
        if self._trusted:
            columns: Columns = getattr(source, "read_deferred", source.read)(indices)
            return columns
        name = f"{type(unwrapped(source)).__name__}.read"
        try:
            columns = source.read(indices.copy())
        except (ConfigError, DataError, SampleError):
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
        return {name: owned(each) for name, each in columns.items()} if self._copies else columns


class StreamedReader:
    """Takes the samples that came with the step. A stream gives an error in place of a bad one."""

    work = Work.LIGHT

    def __init__(self, whole: bool = False, copies: bool = True) -> None:
        self._whole, self._copies = whole, copies

    def __call__(self, step: Step) -> Columns:
        assert step.streamed is not None
        items = [step.streamed[index] for index in step.indices.tolist()]
        for item in items:
            if isinstance(item, DataError):
                raise item
        columns: Columns = {WHOLE: items} if self._whole else columns_of(items)
        # A batch may be made twice, and a transform may work in place.
        return {name: owned(each) for name, each in columns.items()} if self._copies else columns
