"""`loader.group_by`: the group of each sample, from the source or from one cached pass."""

from collections.abc import Iterator
from functools import partial
from itertools import accumulate

import numpy as np

from pipelines.assembly.class_numbers import numbering, values_or_none
from pipelines.assembly.left_out import all_are_bad
from pipelines.assembly.prepass import Prepass, Question
from pipelines.assembly.room import has_room_for, require_room
from pipelines.assembly.transforms import Transforms
from pipelines.core.columns import taken
from pipelines.core.errors import ConfigError, counted, suggest
from pipelines.core.protocols import Indices
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.plan.batchers import Measured
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import Members
from pipelines.transforms.cache_point import CachePoint

_OPTION, _SOURCE = "loader.group_by", "_source"
_SAMPLES_TRIED_TWICE = 64


def find_groups(
    prepass: Prepass, transforms: Transforms, selection: Selection, field: str
) -> Indices:
    """For each member, a number for its value by first appearance, or -1 if it is bad."""
    source, members = prepass.source, selection.members
    require_room(_OPTION, len(members))
    if field == _SOURCE:
        if not source.capabilities.is_mix:
            raise ConfigError(f"{_OPTION} is {_SOURCE}, but the source is no mix.\nName a field.")
        return source.origins(members.all())[0]
    steps, numbered = _steps_to(prepass, transforms, selection, field), numbering()
    measure = partial(values_or_none, field, _OPTION, False)
    if not steps and has_room_for(source.size) and (known := source.column(field)) is not None:
        return np.array(numbered(measure({field: taken(known, members.all())})), np.int64)
    reads = None if steps else [field]
    question = Question("groups", members, steps, measure, realises=False, reads=reads)
    on_bad = partial(prepass.left_out.add, among=len(members))
    name = f"groups {field} {members.digest()}"
    groups: Indices = prepass.table(
        question, name, numbered, 1, on_bad, lambda _: _require_steady(prepass, question, field)
    )[0]
    if groups.max() < 0:
        raise all_are_bad()
    return groups


def _require_steady(prepass: Prepass, question: Question, field: str) -> None:
    """The pass makes the draws of epoch 0, so only a later one would show chance at work."""
    if all(isinstance(each.instance, FieldDecoder) for each in question.transforms.values()):
        return
    tried = Members.listed(question.members.spread(_SAMPLES_TRIED_TWICE))
    values: list[dict[int, object]] = [{}, {}]
    for epoch, found in enumerate(values):
        with prepass.run(question._replace(label="", members=tried), epoch) as measurements:
            for indices, own, _ in measurements:
                found.update(zip(indices.tolist(), own or (), strict=True))
    for index, value in values[0].items():
        if (later := values[1].get(index, value)) != value:
            raise ConfigError(
                f'{prepass.source.place_of(index)}: "{field}" is {value} in one epoch and {later} '
                f"in another, but {_OPTION} plans by it.\nMake it before any random transform."
            )


def _steps_to(
    prepass: Prepass, transforms: Transforms, selection: Selection, field: str
) -> Transforms:
    """The fewest after which samples have the field."""
    on_bad = partial(prepass.left_out.add, among=len(selection.members))
    seen: list[str] = []
    for steps in _longer_and_longer(prepass, transforms, field):
        question = Question("", selection.members, steps, list, realises=False)
        fields = prepass.about_first(question, "fields", on_bad)
        if fields is None:
            raise all_are_bad()
        if field in fields:
            return steps
        seen += fields
    raise ConfigError(
        f'{_OPTION}: there is no field "{field}". {suggest(field, dict.fromkeys(seen))}'
    )


def _longer_and_longer(
    prepass: Prepass, transforms: Transforms, field: str
) -> Iterator[Transforms]:
    source = prepass.source
    if prepass.own_transforms:  # the sources of a mix may have other fields before those
        first = prepass.decoding.steps(source) | prepass.own_transforms
    else:
        yield prepass.decoding.steps(source, making=[field])
        first = prepass.decoding.steps(source)
    rest = (
        {name: each}
        for name, each in transforms.items()
        if name not in first and not isinstance(each.instance, CachePoint)
    )
    yield from accumulate(rest, lambda steps, more: steps | more, initial=first)


def doubt_small_groups(epoch: Measured, settings: PlanSettings, prepass: Prepass) -> None:
    assert epoch.groups is not None
    sizes = np.bincount(epoch.groups)
    small = sizes[(sizes > 0) & (sizes < settings.batch_size)]
    if settings.tail == "drop" and len(small):
        prepass.context.doubt(
            f"{_OPTION} has {counted(len(small), 'group')} of less than a batch, whose "
            f"{counted(int(small.sum()), 'sample')} never come, since short batches are "
            "dropped.\nPass loader.drop_last=false and sharding.tail=even, or make fewer groups."
        )
    elif 2 * small.sum() > sizes.sum() and len(small) > settings.batch_size:
        prepass.context.doubt(
            f"{_OPTION} has {len(small):,} groups of less than a batch, so most batches are short."
            "\nGroup by a field with fewer values."
        )
