"""Lengths that a field states as a number, such as a duration, so that nothing need be measured."""

import math
import re
from contextlib import suppress
from dataclasses import replace
from functools import partial
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from pipelines.assembly.lengths import known_lengths
from pipelines.assembly.prepass import Prepass, Question, column_of
from pipelines.assembly.room import has_room_for
from pipelines.assembly.transforms import Transforms
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.deferred import is_deferred, realised
from pipelines.core.errors import SampleError, quoted
from pipelines.core.number_types import EXACT_IN_A_FLOAT
from pipelines.core.protocols import Array, Column, Columns, Indices
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import Members
from pipelines.transforms.cache_point import CachePoint

_SAMPLES_LOOKED_AT = 16
_DIGITS_KEPT = 6
# With a decimal comma too, which is then refused. Its characters must not be counted.
_NUMERAL = re.compile(r"\s*[-+]?(\d+[.,]?\d*|\.\d+)([eE][-+]?\d+)?\s*")


class WholeUnits(NamedTuple):
    """Lengths and a budget in a unit so small that the plan can count in whole numbers."""

    table: Indices
    limit: int

    @classmethod
    def of(cls, table: Array, limit: float) -> "WholeUnits":
        """No length exceeds `limit`. A negative one stands for a sample that is left out."""
        longest, scale = float(table.max()), 1.0
        if (table % 1).any() or longest > 2**31:
            scale = 10.0 ** min(100, _DIGITS_KEPT - 1 - math.floor(math.log10(longest)))
        # The slack is for decimals such as 0.1, which a float holds only nearly.
        budget = max(1, math.floor(min(limit * scale + 1e-6, EXACT_IN_A_FLOAT)))
        whole = np.minimum(np.ceil(table * scale - 1e-6), budget)
        return cls(np.where(table < 0, -1, whole).astype(np.int64), budget)


def steps_to_numbers(
    prepass: Prepass, transforms: Transforms, members: Members, fields: list[str]
) -> Transforms | None:
    """The fewest steps after which the fields hold numbers, or None if they hold sequences."""
    source = prepass.source
    if has_room_for(source.size) and known_lengths(source, transforms, fields[:1]):
        return None
    decoders = prepass.decoding.steps(source, making=fields)
    uncached = {n: each for n, each in transforms.items() if type(each.instance) is not CachePoint}
    tried = members.spread(_SAMPLES_LOOKED_AT)
    before = _kinds(prepass, decoders, tried)
    is_transformed = any(type(each.instance) is not FieldDecoder for each in uncached.values())
    after = {}
    if is_transformed and any(before.get(name, True) for name in fields):
        # A transform may make the field, or turn it into a sequence, as tokenize does "1984".
        for index in tried:
            if after := _kinds(prepass, uncached, np.array([index])):
                break
    # Beside the text of a question, its answer "42" is text too.
    if not all(map((before | after).get, fields)):
        return None
    return decoders if all(map(before.get, fields)) else transforms


def _kinds(prepass: Prepass, steps: Transforms, indices: Indices) -> dict[str, bool]:
    """Whether each field that these samples have holds numbers. Bad samples have no say."""
    settings = prepass.worker_settings
    if not prepass.source.capabilities.makes_items:  # starting workers would take longer
        settings = replace(settings, workers=0)
    context = replace(prepass.context, skips_bad_samples=True)
    question = Question("", Members.listed(indices), steps, _votes, realises=False)
    votes: dict[str, list[bool]] = {}
    with replace(prepass, worker_settings=settings, context=context).run(question) as measurements:
        for measurement in measurements:
            for name, own in (measurement.value or {}).items():
                votes.setdefault(name, []).extend(own)
    return {name: _is_majority(own) for name, own in votes.items() if own}


def holds_numbers(column: Column) -> bool:
    return _is_majority(_votes({"": column})[""])


def _is_majority(votes: list[bool]) -> bool:
    return 2 * sum(votes) > len(votes)


def _votes(columns: Columns) -> dict[str, list[bool]]:
    return {
        name: [_is_number(value) for value in column if not _is_blank(value)]
        for name, column in columns.items()
    }


def _is_blank(value: Any) -> bool:
    return value is None or (isinstance(value, str) and not value.strip())


def _is_number(value: Any) -> bool:
    if isinstance(value, str):
        return bool(_NUMERAL.fullmatch(value))
    value = as_numbers(value)
    return (is_numeric(value) or is_deferred(value)) and not value.shape


def read_lengths(
    prepass: Prepass, steps: Transforms, selection: Selection, fields: list[str]
) -> Array:
    """A row for each field and a column for each member, with -1 for the unreadable."""
    members, source = selection.members, prepass.source
    if not steps and has_room_for(source.size):
        known = {name: each for name in fields if (each := source.column(name)) is not None}
        if len(known) == len(fields):
            with suppress(SampleError):  # the pass will name or skip it
                return _numbers_of(fields, known)[:, members.all()]
    measure, reads = partial(_numbers_of, fields), None if steps else fields
    question = Question("lengths", members, steps, measure, realises=False, reads=reads)
    name = f"stored lengths {fields} {selection.subset_name}"
    on_bad = partial(prepass.left_out.add, among=len(members))
    # A table holds int64, and the bits of a float from 0 on are such a number from 0 on.
    bits = prepass.table(question, name, lambda rows: rows.view(np.int64), len(fields), on_bad)
    return np.where(bits < 0, -1, bits.view(np.float64))


def _numbers_of(fields: list[str], columns: Columns) -> Array:
    named = realised({name: column_of(columns, name, "loader.length_of") for name in fields})
    return np.stack([_numbers_in(name, named[name]) for name in fields])


def _numbers_in(name: str, column: Column) -> Array:
    is_plain = type(column) is np.ndarray and is_numeric(column) and column.ndim == 1
    numbers = np.array(column if is_plain else list(map(as_float, column)), np.float64)
    wrong = ~(np.isfinite(numbers) & (numbers >= 0))
    if wrong.any():
        at = int(wrong.argmax())
        value = column[at]
        found = quoted(value) if isinstance(value, str) else "null" if value is None else value
        comma = isinstance(value, str) and "," in value and _NUMERAL.fullmatch(value)
        fix = f"Set source.types.{name}=float" if comma else "Leave it out with subset.where"
        raise SampleError(
            at,
            f'"{name}" is {found}, but loader.length_of needs a number from 0.\n'
            f"{fix}, or pass loader.on_error=skip.",
        )
    return np.abs(numbers)  # of -0.0


def as_float(value: Any) -> float:
    if isinstance(value, str):
        return float(value) if _NUMERAL.fullmatch(value) and "," not in value else math.nan
    with suppress(OverflowError):
        if isinstance(value, Real) or _is_number(value):
            return float(value)
    return math.nan
