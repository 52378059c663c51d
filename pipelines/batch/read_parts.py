"""Samples that other workers have read for a step, put together as if they were read here."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pipelines.core.columns import merged, owned, taken
from pipelines.core.hashing import Keys
from pipelines.core.protocols import Columns, Indices
from pipelines.core.steps import AmongPositions, Step


class ReadPart(NamedTuple):
    draws: Keys
    columns: Columns
    spans: Sequence[Any] = ()
    """Of a job that is timed."""


def draws_in(step: Step) -> Keys:
    """Names each sample and its turn. A mix's source may crop it otherwise when it comes again."""
    return step.keys(0)


def read_with(parts: Sequence[ReadPart], read: Callable[[Step], Columns], step: Step) -> Columns:
    """What `read(step)` gives. It is called only for the samples that no part has.

    The parts are left unchanged, since a step that skips bad samples is made several times.
    """
    pieces, places, is_lacking = [], [], np.ones(len(step.indices), bool)
    draws = draws_in(step)
    for part in parts:
        order = np.argsort(part.draws)
        rows = order[np.minimum(part.draws[order].searchsorted(draws), len(order) - 1)]
        if len(found := np.flatnonzero(is_lacking & (part.draws[rows] == draws))):
            is_lacking[found] = False
            pieces.append({n: _rows_of(each, rows[found]) for n, each in part.columns.items()})
            places.append(found)
    if not pieces:
        return read(step)
    if len(lacking := np.flatnonzero(is_lacking)):
        with AmongPositions(lacking):
            pieces.append(read(step.part(lacking)))
        places.append(lacking)
    if any(list(each) != list(pieces[0]) for each in pieces):  # the source has its own answer
        return read(step)
    order = np.argsort(np.concatenate(places))
    return {name: merged([each[name] for each in pieces], order) for name in pieces[0]}


def _rows_of(column: Any, rows: Indices) -> Any:
    return taken(column, rows) if isinstance(column, np.ndarray) else owned(taken(column, rows))
