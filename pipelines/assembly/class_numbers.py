"""The class of each sample: from the source if it knows them, else from one cached pass."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np

from pipelines.assembly.prepass import Prepass, Question, column_of
from pipelines.assembly.room import require_room
from pipelines.core.columns import as_numbers, taken
from pipelines.core.deferred import realised
from pipelines.core.errors import DataError, SampleError, counted, first_line
from pipelines.core.progress import notice
from pipelines.core.protocols import Column, Columns, Indices
from pipelines.plan.subsets import Members


def find_classes(
    prepass: Prepass, field: str, option: str, members: Members, on_bad: Callable[[int, str], None]
) -> Indices:
    """For each member: a number for each value of a field, by first appearance.

    A sample that is skipped has -1.
    """
    source, numbered = prepass.source, numbering()
    decoders = prepass.decoding.steps(source, making=[field])
    if not decoders and (known := source.column(field)) is not None:
        with suppress(SampleError):  # the pass will name or skip it
            return np.array(numbered(_hashable(taken(known, members.all()))), np.int64)
    measure = partial(_values_of, field, option)
    realises = prepass.looks_for_damage
    reads = None if decoders or prepass.context.skips_bad_samples else [field]
    question = Question("classes", members, decoders, measure, realises, reads)
    name = f"classes {field}" + ("" if len(members) == source.size else f" {members.digest()}")
    classes: Indices = prepass.table(question, name, numbered, 1, on_bad)[0]
    return classes


def numbering() -> Callable[[list[Any]], list[int]]:
    """Gives each new value the next number."""
    return partial(_numbered, {})


def _numbered(numbers: dict[Any, int], values: list[Any]) -> list[int]:
    return [numbers.setdefault(value, len(numbers)) for value in values]


def classes_to_stratify_by(prepass: Prepass, field: str) -> Indices:
    """Samples without a class stay in, for the epoch to deliver or to skip."""
    option, size, causes = "subset.stratify", prepass.source.size, dict[int, str]()
    require_room(option, size, "fewer files")
    classes = find_classes(prepass, field, option, Members.first(size), causes.__setitem__)
    if len(causes) == size:
        raise DataError(f"{option}: no sample has a class. The first:\n{causes[0]}")
    if causes:
        notice(
            f"{option} splits {counted(len(causes), 'sample')} without a class as a class of their "
            f"own. The first: {first_line(causes[min(causes)])}"
        )
    return classes


def classes_or_none(prepass: Prepass, field: str, option: str) -> Indices:
    """As `find_classes` for a whole source, but a null is no fault, and has -1 too.

    For groups, an empty cell is a null, and a window counts for the value that all its rows have.
    """
    source, is_group = prepass.source, option == "subset.group"
    numbered = partial(_numbered, {None: 0, "": 0} if is_group else {None: 0})
    require_room(option, source.size, "fewer files")
    decoders = prepass.decoding.steps(source, making=[field])
    by_window = is_group and any(part.windows for part in source.parts)
    measure = partial(values_or_none, field, option, by_window)
    if not decoders and (known := source.column(field)) is not None:
        return np.array(numbered(measure({field: known})), np.int64) - 1
    reads = None if decoders else [field]
    question = Question("classes", Members.first(source.size), decoders, measure, False, reads)
    name = f"classes or none {field} {is_group} {by_window}"
    table = prepass.table(question, name, numbered, 1, lambda index, cause: None)
    classes: Indices = np.maximum(table[0] - 1, -1)
    return classes


def values_or_none(field: str, option: str, by_window: bool, columns: Columns) -> list[Any]:
    column = realised({field: column_of(columns, field, option)})[field]
    if by_window:
        windows = map(np.atleast_1d, column)
        column = [rows[0] if (rows == rows[0]).all() else None for rows in windows]
    return _plain(column)


def _values_of(field: str, option: str, columns: Columns) -> list[Any]:
    return _hashable(realised({field: column_of(columns, field, option)})[field])


def _hashable(column: Column) -> list[Any]:
    values = _plain(column)
    if None in values:
        fix = "Give it one, or pass loader.on_error=skip."
        raise SampleError(values.index(None), f"it has no class.\n{fix}")
    return values


def _plain(column: Column) -> list[Any]:
    """Text and whole numbers, and None for a null or NaN."""
    if isinstance(column, np.ndarray) and column.ndim == 1 and column.dtype.kind in "biuU":
        return list(column.tolist())
    values = (value if type(value) is str else as_numbers(value) for value in column)
    plain = (value.tolist() if isinstance(value, np.ndarray) else value for value in values)
    known = (None if value != value else value for value in plain)
    return [value if isinstance(value, str | int | None) else repr(value) for value in known]
