"""Cuts a source into `subset.splits`: at random, by class, by group or into consecutive ranges."""

from collections.abc import Mapping
from itertools import accumulate

import numpy as np

from pipelines.assembly.class_numbers import classes_or_none
from pipelines.assembly.prepass import Prepass
from pipelines.config.settings import SubsetSettings
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Indices
from pipelines.plan.groups import splits_of_groups
from pipelines.plan.subsets import Members, split, split_by_class
from pipelines.sources.resolved import ResolvedSource
from pipelines.sources.split_names import SPELLINGS, is_split, spellings_of


class Cutter:
    def __init__(self, settings: SubsetSettings, name: str) -> None:
        self._settings, splits = settings, settings.splits or {name: 1.0}
        self._is_sequential = settings.order == "sequential"
        names = _in_time(splits) if self._is_sequential else sorted(splits)
        self._ends = [round(end, 12) for end in accumulate(splits[each] for each in names)]
        self._number = names.index(name)
        self.span = ([0.0, *self._ends][self._number], self._ends[self._number])
        """Where the split lies between 0 and 1."""

    def members(self, source: ResolvedSource, classes: Indices | None) -> Members:
        size, seed = source.size, self._settings.seed
        if not self._settings.splits:
            return Members.first(size)
        if self._is_sequential and source.windows:
            return Members.between(source.windows.within(self.span))
        if self._is_sequential:
            return Members.between(range(*(round(edge * size) for edge in self.span)))
        if classes is not None:
            return split_by_class(classes + 1, self.span, seed, None)
        return split(size, self.span, seed)

    def by_group(self, prepass: Prepass, groups: Indices) -> Indices:
        """The split's samples, and all that have no group, since a filter may yet drop those."""
        settings, known = self._settings, np.flatnonzero(groups >= 0)
        if not len(known):
            raise ConfigError(
                f'subset.group: no sample has a value in "{settings.group}".\nName another field.'
            )
        classes = None
        if settings.stratify:
            classes = classes_or_none(prepass, settings.stratify, "subset.stratify")[known] + 1
        seed = None if self._is_sequential else settings.seed
        splits = splits_of_groups(groups[known], classes, self._ends, seed)
        if self._is_sequential and (steps_back := np.diff(splits) < 0).any():
            place = prepass.source.place_of(int(known[steps_back.argmax() + 1]))
            raise ConfigError(
                f'{place}: its "{settings.group}" is also in an earlier split, so consecutive '
                "ranges would divide that group.\nLeave out subset.order or subset.group."
            )
        is_member = groups < 0
        is_member[known] = splits == self._number
        return np.flatnonzero(is_member)


def _in_time(splits: Mapping[str, float]) -> list[str]:
    """Training, validation and test, however they are written. Other names go as written."""
    if not all(map(is_split, splits)):
        return list(splits)
    return sorted(splits, key=lambda name: (SPELLINGS.index(spellings_of(name)), name))
