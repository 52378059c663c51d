"""The lengths of samples: from the source if it knows them, else from one cached pass."""

from dataclasses import replace
from typing import IO, Any

import numpy as np

from pipelines.assembly.prepass import Measuring, Prepass
from pipelines.assembly.transforms import Steps
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.errors import ConfigError, SampleError
from pipelines.core.protocols import Column, Columns, Indices, Step, optional
from pipelines.plan.selection import Selection

_SAMPLES_TRIED_FOR_FIELDS = 8


def sequence_fields(prepass: Prepass, steps: Steps, selection: Selection) -> list[str]:
    first = selection.members.limited(_SAMPLES_TRIED_FOR_FIELDS)
    quiet = replace(prepass, context=replace(prepass.context, progress=False))
    for _, found, _ in quiet.measured(steps, _FindingSequences(), first, ""):
        if found and found[0]:
            return list(found[0])
    raise ConfigError(
        "No field is a sequence of numbers, so there is no length to batch by.\n"
        "Add the tokenize transform, or name the fields with loader.length_of."
    )


class _FindingSequences(Measuring):
    def __init__(self) -> None:
        super().__init__([], "", len)

    def __call__(self, columns: Columns, step: Step) -> tuple[Indices, list[Any]]:
        firsts = {name: as_numbers(column[0]) for name, column in columns.items()}
        return step.indices, [
            [n for n, first in firsts.items() if is_numeric(first) and first.ndim]
        ]


def measure_lengths(
    prepass: Prepass, steps: Steps, selection: Selection, fields: list[str]
) -> tuple[Indices, list[str]]:
    """A row for each field and a column for each member, with -1 and a cause for the unreadable."""
    source, members = selection.source, selection.members
    if not steps and optional(source, "lengths"):
        known = [source.lengths(field) for field in fields]
        if all(each is not None for each in known):
            return np.stack([np.asarray(each, np.int64)[members.all()] for each in known]), []

    def build(out: IO[bytes]) -> list[str]:
        table, causes = np.full((len(fields), len(members)), -1), []
        measure = Measuring(fields, "loader.length_of", _lengths_in)
        for indices, lengths, bad in prepass.measured(steps, measure, members, "lengths"):
            table[:, members.count_below(indices)] = lengths
            causes += bad
        out.write(table.data)
        return causes

    index = prepass.cached(steps, f"lengths {fields} {selection.subset_name}", build)
    return index.values.reshape(len(fields), -1), list(index.facts)


def _lengths_in(column: Column) -> list[int]:
    try:
        return [len(value) for value in column]
    except TypeError:
        for position in (at for at, value in enumerate(column) if value is None):
            raise SampleError(position, "a field of loader.length_of is null.") from None
        raise ConfigError(
            "loader.length_of names a field that holds single values.\nName one with sequences."
        ) from None
