"""The lengths of samples: from the source if it knows them, else from one cached pass."""

from collections.abc import Callable
from functools import partial
from itertools import takewhile
from typing import Any

import numpy as np

from pipelines.assembly.left_out import all_are_bad
from pipelines.assembly.prepass import Prepass, Question, column_of
from pipelines.assembly.room import has_room_for
from pipelines.assembly.source_transforms import for_source
from pipelines.assembly.transforms import Transforms
from pipelines.core.columns import as_numbers, is_numeric
from pipelines.core.deferred import holds_deferred, is_deferred
from pipelines.core.errors import ConfigError, SampleError, describe
from pipelines.core.protocols import Column, Columns, Indices, optional
from pipelines.plan.mixture import Mixture
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import Members
from pipelines.sources.resolved import ResolvedSource
from pipelines.transforms.padding import Pad

_SAMPLES_MEASURED_TWICE, _ELEMENTS_MEASURED_TWICE = 64, 1 << 20


def before_padding(transforms: Transforms) -> Transforms:
    """Those after which lengths are measured."""
    return dict(takewhile(lambda item: not isinstance(item[1].instance, Pad), transforms.items()))


def sequence_fields(prepass: Prepass, transforms: Transforms, selection: Selection) -> list[str]:
    """Those of the first readable sample."""
    for part, members in groups_of(prepass, selection):
        question = Question("", members, transforms, _sequences_in, part=part)
        on_bad = partial(prepass.left_out.add, among=len(selection.members))
        fields: list[str] | None = prepass.about_first(question, "sequences", on_bad)
        if fields == []:
            raise ConfigError(
                "No field is a sequence of numbers, so there is no length to batch by.\n"
                "Add the tokenize transform, or name the fields with loader.length_of."
            )
        if fields:
            return fields
    raise all_are_bad()


def groups_of(prepass: Prepass, selection: Selection) -> list[tuple[int | None, Members]]:
    """The members of each source of a mix that has any, after its number. Else all, after None."""
    if not prepass.source.capabilities.is_mix:
        return [(None, selection.members)]
    assert isinstance(selection, Mixture)
    return [(number, group) for number, group in enumerate(selection.groups) if len(group)]


def _sequences_in(columns: Columns) -> list[str]:
    firsts = {name: as_numbers(column[0]) for name, column in columns.items()}
    return [name for name, first in firsts.items() if is_numeric(first) and first.ndim]


def measure_lengths(
    prepass: Prepass,
    transforms: Transforms,
    selection: Selection,
    fields: list[str],
    padded: Callable[[Indices], Indices],
) -> Indices:
    """A row for each field and a column for each member, with -1 for the unreadable."""
    tables, firsts = [], prepass.source.part_starts.tolist()
    for part, members in groups_of(prepass, selection):
        label, name, first = "lengths", selection.subset_name, firsts[part or 0]
        if part is not None:
            label = f"the lengths of {prepass.source.instance.names[part]}"
            name = members.shifted(-first).digest()
        question = Question(label, members, transforms, partial(_lengths_of, fields), part=part)
        tables.append(_measured(prepass, question, fields, padded, first, name))
    return padded(np.concatenate(tables, axis=1))


def _measured(
    prepass: Prepass,
    question: Question,
    fields: list[str],
    padded: Callable[[Indices], Indices],
    first: int,
    members_name: str,
) -> Indices:
    """Of one source, whose samples are numbered from `first`."""
    members, number = question.members, question.part or 0
    source = prepass.source.parts[number]
    # A source gives all its lengths at once, however few of them a limit has left.
    if has_room_for(source.size):
        known = known_lengths(source, for_source(question.transforms, number), fields)
        if known is not None:
            return np.stack([lengths[members.all() - first] for lengths in known])
    question = question._replace(realises=prepass.looks_for_damage)
    among = len(members) if question.part is None else prepass.source.size
    on_bad = partial(prepass.left_out.add, among=among)
    check = partial(_require_steady, prepass, question, fields, padded)
    name = f"lengths {fields} {members_name}"
    return prepass.table(question, name, np.asarray, len(fields), on_bad, check)


def _require_steady(
    prepass: Prepass,
    question: Question,
    fields: list[str],
    padded: Callable[[Indices], Indices],
    table: Indices,
) -> None:
    """The pass has made the draws of epoch 0, so only a later one would show chance at work."""
    members = question.members
    tried = members.spread(_SAMPLES_MEASURED_TWICE)
    longest = table[:, members.count_below(tried)].max(axis=0)
    by_length = np.argsort(longest, kind="stable")
    tried = np.sort(tried[by_length][np.cumsum(longest[by_length]) <= _ELEMENTS_MEASURED_TWICE])
    if not len(tried):
        return
    some = question._replace(label="", members=Members.listed(tried))
    with prepass.run(some, epoch=1) as measurements:
        for indices, lengths, _ in measurements:
            if not len(indices):
                continue
            before, now = padded(table[:, members.count_below(indices)]), padded(np.array(lengths))
            differing = np.argwhere((before != now) & (before >= 0))
            if len(differing):
                row, at = differing[0]
                raise ConfigError(
                    f'{prepass.source.place_of(int(indices[at]))}: "{fields[row]}" has '
                    f"{before[row, at]:,} elements in one epoch and {now[row, at]:,} in another, "
                    "but batches are planned by length.\nMake the lengths the same whatever is "
                    "drawn, or use loader.batch_size in place of max_tokens and pack."
                )


def known_lengths(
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
        return list(map(length_of if holds_deferred(column) else len, column))
    except TypeError:
        nulls = [position for position, value in enumerate(column) if value is None]
        if nulls:
            raise SampleError(nulls[0], "a field of loader.length_of is null.") from None
        raise ConfigError(
            "loader.length_of names a field that holds single values.\n"
            "Name one with sequences or, under loader.max_tokens, one with a number in each sample."
        ) from None


def length_of(value: Any) -> int:
    """A deferred value tells it by its shape."""
    return int(value.shape[0]) if is_deferred(value) and value.shape else len(value)
