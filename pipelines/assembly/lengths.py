"""The lengths of samples: from the source if it knows them, else from one cached pass."""

from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np

from pipelines.assembly.prepass import Prepass, column_of
from pipelines.assembly.transforms import Transforms
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.errors import ConfigError, SampleError, describe
from pipelines.core.protocols import Column, Columns, Indices, optional
from pipelines.plan.selection import Selection
from pipelines.sources.resolved import ResolvedSource

_SAMPLES_TRIED_FOR_FIELDS = 8


def sequence_fields(prepass: Prepass, transforms: Transforms, selection: Selection) -> list[str]:
    first = selection.members.limited(_SAMPLES_TRIED_FOR_FIELDS)
    quiet = replace(prepass, context=replace(prepass.context, progress=False))
    for _, fields, _ in quiet.run(transforms, _sequences_in, first, ""):
        if fields:
            return list(fields)
    raise ConfigError(
        "No field is a sequence of numbers, so there is no length to batch by.\n"
        "Add the tokenize transform, or name the fields with loader.length_of."
    )


def _sequences_in(columns: Columns) -> list[str]:
    firsts = {name: as_numbers(column[0]) for name, column in columns.items()}
    return [name for name, first in firsts.items() if is_numeric(first) and first.ndim]


def measure_lengths(
    prepass: Prepass, transforms: Transforms, selection: Selection, fields: list[str]
) -> tuple[Indices, list[str]]:
    """A row for each field and a column for each member, with -1 and a cause for the unreadable."""
    members = selection.members
    known = _known_lengths(prepass.source, transforms, fields)
    if known is not None:
        return np.stack([lengths[members.all()] for lengths in known]), []

    def build(out: IO[bytes]) -> list[str]:
        table, causes = np.full((len(fields), len(members)), -1), []
        measure = partial(_lengths_of, fields)
        for indices, lengths, bad in prepass.run(transforms, measure, members, "lengths"):
            if len(indices):
                table[:, members.count_below(indices)] = lengths
            causes += bad
        out.write(table.data)
        return causes

    index = prepass.cached(transforms, f"lengths {fields} {selection.subset_name}", build)
    return index.values.reshape(len(fields), -1), list(index.facts)


def _known_lengths(
    source: ResolvedSource, transforms: Transforms, fields: list[str]
) -> list[Indices] | None:
    """None unless the source knows them and every transform says how it changes them."""
    if not all(optional(each.instance, "lengths_after") for each in transforms.values()):
        return None
    known = []
    for field in fields:
        lengths = source.lengths(field)
        for name, (transform, _) in transforms.items():
            if lengths is not None:
                lengths = _lengths_after(name, transform, field, lengths)
        if lengths is None:
            return None
        known.append(lengths)
    return known


def _lengths_after(name: str, transform: Any, field: str, lengths: Indices) -> Indices | None:
    fix = "It gets an array of lengths. Return a whole number from 0 for each, or None."
    try:
        said = transform.lengths_after(field, lengths.copy())
    except Exception as error:
        raise ConfigError(
            f'lengths_after of the transform "{name}" failed: {describe(error)}\n{fix}'
        ) from error
    if said is None:
        return None
    after = np.asarray(said)
    # A negative length would leave its sample out of the plan.
    if after.shape != lengths.shape or after.dtype.kind not in "iu" or (after < 0).any():
        raise ConfigError(
            f'lengths_after of the transform "{name}" gave no lengths for "{field}".\n{fix}'
        )
    return after.astype(np.int64)


def _lengths_of(fields: list[str], columns: Columns) -> list[list[int]]:
    named = [column_of(columns, field, "loader.length_of") for field in fields]
    return list(map(_lengths_in, named))


def _lengths_in(column: Column) -> list[int]:
    try:
        return [len(value) for value in column]
    except TypeError:
        nulls = [position for position, value in enumerate(column) if value is None]
        if nulls:
            raise SampleError(nulls[0], "a field of loader.length_of is null.") from None
        raise ConfigError(
            "loader.length_of names a field that holds single values.\nName one with sequences."
        ) from None
