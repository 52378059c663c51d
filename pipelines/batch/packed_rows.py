"""Lays the samples of a step into the rows that the plan gave them."""

from typing import Any

import numpy as np

from pipelines.batch.stacking import stacked
from pipelines.core.columns import as_numbers, require_unmasked
from pipelines.core.declared import NO_LOSS, TokenLabels, kind_of
from pipelines.core.errors import ConfigError, DataError, SampleError
from pipelines.core.number_types import common_type
from pipelines.core.protocols import Array, Column, Columns, Indices
from pipelines.core.sequences import Sequences
from pipelines.core.steps import PackedStep, Pieces, Step

_CHANGED = (
    "Its length must not depend on chance. If a transform has changed, clear the cache. If a "
    "plugin has `lengths` or `lengths_after`, check those."
)


class Packer:
    def __init__(self, fields: list[str], width: int) -> None:
        self.fields, self._width = fields, width

    def __call__(self, columns: Columns, step: Step) -> Columns:
        pieces = step.pieces if isinstance(step, PackedStep) else self._stand_in(columns)
        _, firsts, rows = np.unique(pieces.rows, return_index=True, return_inverse=True)
        sizes = pieces.stops - pieces.starts
        segments = np.arange(len(rows)) - firsts[rows]
        filled = np.arange(self._width) < np.add.reduceat(sizes, firsts)[:, None]

        packed: Columns = {}
        for name, column in columns.items():
            if name in self.fields:
                filling = NO_LOSS if kind_of(column[0]) is TokenLabels else 0
                packed[name] = _spread(_tokens(name, column, pieces), filled, filling)
            elif name == "_valid":
                packed[name] = np.asarray(column)[firsts]
            else:
                packed[name] = _by_segment(name, column, firsts, rows, segments)
        places = np.arange(sizes.sum()) - np.repeat(np.cumsum(sizes) - sizes, sizes)
        ids = {"position_ids": places, "segment_ids": np.repeat(segments + 1, sizes)}
        if taken := [name for name in ids if name in packed]:
            raise ConfigError(
                f'loader.pack would replace "{taken[0]}".\nDrop that field with select or, for '
                "token files, pass source.unit=document."
            )
        return packed | {name: _spread(values, filled) for name, values in ids.items()}

    def _stand_in(self, columns: Columns) -> Pieces:
        """The one sample that takes the place of a batch which was skipped fills one row."""
        lengths, zeros = np.array([len(columns[self.fields[0]][0])]), np.zeros(1, np.int64)
        return Pieces(zeros, zeros, np.minimum(lengths, self._width), lengths)


def _tokens(name: str, column: Column, pieces: Pieces) -> Array:
    require_unmasked(name, column)
    parts = []
    spans = zip(pieces.starts.tolist(), pieces.stops.tolist(), pieces.lengths.tolist(), strict=True)
    for position, (start, stop, length) in enumerate(spans):
        parts.append(tokens_of(name, column[position], length, position)[start:stop])
    dtype = common_type(name, parts)
    filled = [part for part in parts if len(part)] or parts
    return np.concatenate(filled, dtype=dtype, casting="unsafe")


def tokens_of(name: str, value: Any, length: int, position: int) -> Array:
    """The value of a packed field, which was planned with that length."""
    values = as_numbers(value)
    if not isinstance(values, np.ndarray):
        raise ConfigError(
            f'loader.pack: "{name}" holds {type(values).__name__}, not numbers.\n'
            + (
                "Give it one text in each sample."
                if type(values) is Sequences
                else "Add the tokenize transform."
            )
        )
    if len(values) != length:
        raise SampleError(position, f'"{name}" is {len(values)} long, not {length}.\n{_CHANGED}')
    return values


def _spread(values: Array, filled: Array, filling: int = 0) -> Array:
    rows = np.full((*filled.shape, *values.shape[1:]), filling, values.dtype)
    rows[filled] = values
    return rows


def _by_segment(
    name: str, column: Column, firsts: Indices, rows: Indices, segments: Indices
) -> Any:
    values = stacked(name, column)
    if isinstance(values, list):
        return [values[a:b] for a, b in zip(firsts, [*firsts[1:], None], strict=True)]
    shape = (len(firsts), segments.max() + 1, *values.shape[1:])
    if not isinstance(values, np.ndarray):  # a tensor of a type that NumPy lacks
        table = values.new_zeros(shape)
    else:
        table = np.full(shape, -1 if name in ("_index", "_source") else 0, values.dtype)
    table[rows, segments] = values
    return table


class BudgetCheck:
    """The plan relies on lengths that were measured once."""

    def __init__(self, fields: list[str], max_tokens: int) -> None:
        self._fields, self._max_tokens = fields, max_tokens

    def __call__(self, columns: Columns, step: Step) -> Columns:
        for name, column in columns.items():
            if name not in self._fields:
                continue
            longest = max(map(len, column[:1] if isinstance(column, np.ndarray) else column))
            if len(column) * longest > self._max_tokens:
                raise DataError(
                    f'"{name}" has {len(column)} x {longest} elements in a batch, more than '
                    f"loader.max_tokens={self._max_tokens}.\n{_CHANGED}"
                )
        return columns
