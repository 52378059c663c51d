"""Looks at samples that have been read and transformed, for what training would trip over."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from operator import length_hint
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from pipelines.assembly.stored_lengths import as_float, holds_numbers
from pipelines.config.settings import LoaderSettings
from pipelines.core.columns import as_numbers, is_numeric, is_tensor
from pipelines.core.declared import RAGGED, kind_of
from pipelines.core.errors import DataError, counted, describe, listed
from pipelines.core.protocols import Column, Columns
from pipelines.core.sample_structure import WHOLE
from pipelines.core.steps import Step
from pipelines.core.work import Work
from pipelines.transforms.padding import Pad

Variants: TypeAlias = dict[str, dict[str, list[int]]]
"""For each thing in which the samples of a batch must agree: its variants, and who has each."""


class CollateFailure(DataError):
    """It may be the samples' company that is to blame, and none of them alone."""


class Found(NamedTuple):
    faults: list[tuple[int, str]]
    """Each after its sample's number."""
    variants: Variants


@dataclass(frozen=True)
class Examiner:
    """Takes the place of collating. With `stacks_nested`, what a Dataset nests must fit too."""

    options: LoaderSettings
    pads: list[Pad]
    stacks_nested: bool
    collate: Callable[[Columns, Step, bool], Any] | None = None
    """The user's, which alone knows what fits into a batch."""

    @property
    def work(self) -> Work:
        return Work.UNKNOWN if self.collate else Work.LIGHT

    def __call__(self, columns: Columns, step: Step, seeded: bool) -> Found:
        indices, options = step.indices.tolist(), self.options
        values = {str(name): _as_values(column) for name, column in columns.items()}
        if WHOLE in values:
            values["sample"] = values.pop(WHOLE)
        masks = {f"{name}_mask" for name in values if self._is_padded(name, values)}
        faults = [
            (at, f'"{name}" holds {counted(odd, "NaN or infinite value")}.')
            for name, column in values.items()
            for at, odd in _not_finite(column)
        ]
        named = options.length_fields if options.max_tokens and not options.pack else []
        stated = {n: values[n] for n in named if n in values and holds_numbers(values[n])}
        stated = stated if len(stated) == len(named) else {}
        faults += self._misfits_by_number(stated)
        is_measured = (options.pack or options.max_tokens) and not stated
        lengths = self._lengths(values, masks) if is_measured else {}
        faults += self._misfits_by_length(lengths)
        if self.collate:
            if not options.pack:  # or it would be written for rows, which are not made here
                _try_collating(self.collate, columns, step, seeded)
            return Found([(indices[at], fault) for at, fault in faults], {})

        variants: Variants = defaultdict(lambda: defaultdict(list))
        variants["it has the fields"][listed(sorted(values))] = indices
        is_stacked = options.batch_size > 1 or options.max_tokens or options.pack
        is_stacked = is_stacked and not options.group_by  # whose groups may differ in shape
        for name, column in values.items():
            is_evened = (
                name in masks or f"{name}_mask" in masks or (options.pack and name in lengths)
            )
            if is_stacked and not is_evened and kind_of(column[0]) not in RAGGED:
                for path, shape, positions in self._shapes(name, column):
                    own = indices if positions is None else [indices[positions]]
                    variants[f'"{path}" has the shape'][str(shape)] += own
        plain = {aspect: dict(each) for aspect, each in variants.items()}
        return Found([(indices[at], fault) for at, fault in faults], plain)

    def _is_padded(self, name: str, values: dict[str, Column]) -> bool:
        mask = values.get(f"{name}_mask")
        is_stacked = isinstance(values[name], np.ndarray) and isinstance(mask, np.ndarray)
        return is_stacked and any(pad.takes(name) for pad in self.pads)

    def _lengths(self, values: dict[str, Column], masks: set[str]) -> dict[str, Any]:
        lengths = {}
        for name, column in values.items():
            is_sequence = is_numeric(column[0]) and np.ndim(column[0]) and name not in masks
            if name in self.options.length_fields or (is_sequence and not self.options.length_of):
                if f"{name}_mask" in masks:
                    mask = np.asarray(values[f"{name}_mask"])
                    lengths[name] = mask.any(axis=tuple(range(2, mask.ndim))).sum(axis=1)
                else:
                    lengths[name] = np.array([length_hint(each) for each in column])
                for pad in self.pads:
                    lengths[name] = pad.lengths_after(name, lengths[name])
        return lengths

    def _misfits_by_length(self, lengths: dict[str, Any]) -> Iterator[tuple[int, str]]:
        for at, own in enumerate(zip(*lengths.values(), strict=True)):
            if self.options.pack and len(set(own)) > 1:
                yield at, f"{listed(lengths)} have the lengths {listed(own)}, so cannot be packed."
            for name, length in zip(lengths, own, strict=True):
                if self.options.max_tokens and length > self.options.max_tokens:
                    yield at, f'"{name}" has {length:,} elements, more than loader.max_tokens.'

    def _misfits_by_number(self, stated: dict[str, Column]) -> Iterator[tuple[int, str]]:
        for name, column in stated.items():
            for at, number in enumerate(map(as_float, column)):
                if not number >= 0:
                    yield at, f'"{name}" is no number from 0, which loader.length_of needs.'
                elif self.options.max_tokens and number > self.options.max_tokens:
                    yield at, f'"{name}" is {number:,.10g}, more than loader.max_tokens.'

    def _shapes(self, name: str, column: Column) -> Iterator[tuple[str, Any, int | None]]:
        """A path, its shape, and the position that has it, or None for all."""
        if isinstance(column, np.ndarray):
            yield name, column.shape[1:], None
            return
        for position, value in enumerate(column):
            for path, leaf in _leaves(name, value, self.stacks_nested):
                if is_numeric(leaf):
                    yield path, leaf.shape, position


def _try_collating(collate: Callable[..., Any], *arguments: Any) -> None:
    try:
        collate(*arguments)
    except Exception as error:
        raise CollateFailure(f"collate failed: {describe(error)}") from error


def _as_values(column: Column) -> Column:
    if is_numeric(column):
        return column
    return [value if type(value) is str else _as_array(value) for value in column]


def _as_array(value: Any) -> Any:
    if isinstance(value, tuple):
        return value
    numbers = as_numbers(value)
    return as_numbers(numbers.float()) if is_tensor(numbers) else numbers  # such as bfloat16


def _leaves(path: str, value: Any, descend: bool) -> Iterator[tuple[str, Any]]:
    if descend and isinstance(value, Mapping | tuple):
        items = value.items() if isinstance(value, Mapping) else enumerate(value)
        for key, item in items:
            yield from _leaves(f"{path}.{key}", _as_array(item), descend)
    else:
        yield path, value


def _not_finite(column: Column) -> Iterator[tuple[int, int]]:
    if not isinstance(column, np.ndarray) or _count_odd(column):
        counts = (type(value) is not str and _count_odd(value) for value in column)
        yield from ((at, odd) for at, odd in enumerate(counts) if odd)


def _count_odd(value: Any) -> int:
    value = _as_array(value)
    if isinstance(value, Mapping | list | tuple):
        return sum(map(_count_odd, value.values() if isinstance(value, Mapping) else value))
    is_float = isinstance(value, np.ndarray) and value.dtype.kind in "fc"
    return int(value.size - np.count_nonzero(np.isfinite(value))) if is_float else 0
