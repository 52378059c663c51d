"""The first stage of a job over a mix whose sources have transforms of their own."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from pipelines.core.columns import merged
from pipelines.core.declared import TokenLabels
from pipelines.core.deferred import realised
from pipelines.core.protocols import Columns, Indices
from pipelines.core.steps import AmongPositions, Step
from pipelines.core.work import work_of
from pipelines.sources.mix import require_same_fields
from pipelines.sources.resolved import ResolvedSource
from pipelines.transforms.chain import Chain


class OwnStages(NamedTuple):
    name: str
    read: Callable[[Step, bool], Columns]
    transform: Chain


class BySource:
    """With `has_token_labels`, the `labels` of every source are padded as those of `chat`."""

    def __init__(
        self, mix: ResolvedSource, stages: list[OwnStages], has_token_labels: bool
    ) -> None:
        self._mix, self._stages, self._has_token_labels = mix, stages, has_token_labels
        self._first: tuple[str, list[str]] | None = None
        self.work = max(work_of(each) for own in stages for each in (own.read, own.transform))

    def __call__(self, step: Step, seeded: bool) -> Columns:
        parts, places = [], []
        for own, positions in self._of_each(step.indices):
            part = step.part(positions)
            with AmongPositions(positions):
                # Or a picture would be decoded in one way or another, depending on its batch.
                columns = realised(own.transform(own.read(part, seeded), part, seeded))
            self._first = self._first or (own.name, list(columns))
            require_same_fields((own.name, list(columns)), self._first)
            if self._has_token_labels and "labels" in columns:
                labels = (np.asarray(each, np.int64) for each in columns["labels"])
                columns["labels"] = [each.view(TokenLabels) for each in labels]
            parts.append(columns)
            places.append(positions)
        assert self._first
        order = np.argsort(np.concatenate(places))
        return {name: merged([part[name] for part in parts], order) for name in self._first[1]}

    def unstored(self, indices: Indices) -> Indices:
        parts = (
            getattr(own.read, "unstored", np.asarray)(indices[positions])
            for own, positions in self._of_each(indices)
        )
        return np.concatenate([indices[:0], *parts])

    def release_files(self) -> None:
        for own in self._stages:
            own.transform.release_files()
            if hasattr(own.read, "release_files"):
                own.read.release_files()

    def _of_each(self, indices: Indices) -> Iterator[tuple[OwnStages, Indices]]:
        numbers, _ = self._mix.origins(indices)
        for number in np.unique(numbers).tolist():
            yield self._stages[number], np.flatnonzero(numbers == number)
