"""How batches are made: by sample count, by group, by token budget or by packing."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, TypeAlias

import numpy as np

from pipelines.assembly.grouping import doubt_small_groups, find_groups
from pipelines.assembly.left_out import all_are_bad
from pipelines.assembly.lengths import before_padding, measure_lengths, sequence_fields
from pipelines.assembly.mixing import mixed_rows, require_rows_alike
from pipelines.assembly.piece_stores import RowForm, make_long_samples
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.room import require_room
from pipelines.assembly.source_transforms import for_source, has_chat
from pipelines.assembly.stored_lengths import WholeUnits, read_lengths, steps_to_numbers
from pipelines.assembly.subset import Subset
from pipelines.assembly.transforms import Transforms
from pipelines.batch.group_check import GroupCheck
from pipelines.batch.long_samples import LongSamples
from pipelines.batch.packed_rows import BudgetCheck, Packer
from pipelines.config.settings import LoaderSettings
from pipelines.core.errors import ConfigError, DataError, counted, listed
from pipelines.core.protocols import Columns, Indices
from pipelines.core.ranks import Placement
from pipelines.core.steps import Step
from pipelines.plan.batchers import Batcher, EpochPlan, LengthsName, Measured
from pipelines.plan.budget import BudgetPlan
from pipelines.plan.grouped import GroupedPlan
from pipelines.plan.mixture import Mixture
from pipelines.plan.packed_plan import PackedPlan, RowSelection, RowsOfAnEpoch
from pipelines.plan.plan import Plan, PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.sharding import Interleaved
from pipelines.sources.mix import Mix
from pipelines.transforms.padding import Pad

Arrange: TypeAlias = Callable[[Columns, Step], Columns]


class Batching(NamedTuple):
    batcher: Batcher
    drawn: Selection
    """What the plan goes through: the samples or, in a mix by tokens, their rows."""
    arrange: Arrange | None = None
    lengths: Indices | None = None
    """Of each member's longest field, where those were measured as sequences."""
    long_samples: LongSamples | None = None


def check_batching(
    options: LoaderSettings, plan_settings: PlanSettings, transforms: Transforms
) -> None:
    """What can be refused before the source is indexed."""
    if options.planner and not isinstance(plan_settings.sharding, Interleaved):
        raise ConfigError(
            f"loader.{options.planner} plans for all ranks at once.\nUse sharding=interleaved."
        )
    for name, (transform, _) in transforms.items():
        if options.pack and isinstance(transform, Pad):
            raise ConfigError(f"loader.pack would pack the padding.\nPass transforms.{name}=null.")


def make_batching(
    options: LoaderSettings,
    plan_settings: PlanSettings,
    selection: Selection,
    transforms: Transforms,
    prepass: Prepass,
    subset: Subset,
) -> Batching:
    mix = prepass.source.instance
    by_tokens = isinstance(mix, Mix) and mix.by == "tokens"
    if by_tokens and not options.pack:
        require_rows_alike(mix)
    if not options.planner:
        return Batching(Batcher(_ByCount(plan_settings, selection)), selection)
    groups = None
    if options.group_by:
        groups = find_groups(prepass, transforms, selection, options.group_by)
        if not options.max_tokens:
            return _by_group(options.group_by, groups, plan_settings, selection, prepass)
    pads = [each.instance for each in transforms.values() if isinstance(each.instance, Pad)]
    unpadded, fields = before_padding(transforms), options.length_fields
    kind, limit = "pack" if options.pack else "max_tokens", options.pack or options.max_tokens or 0
    planned = 0 if by_tokens and options.pack else len(selection)
    require_room(f"loader.{kind}", max(planned, len(selection.members)))
    steps = None
    if fields and not options.pack:
        steps = steps_to_numbers(prepass, unpadded, selection.members, fields)
    if steps is None:
        fields = fields or sequence_fields(prepass, unpadded, selection)
        padded = partial(_padded, pads, fields)
        table = measure_lengths(prepass, unpadded, selection, fields, padded).copy()
    else:
        table = read_lengths(prepass, steps, selection, fields)

    def index_at(position: int) -> int:
        return int(selection.members[np.array([position])][0])

    def locate(position: int) -> str:
        return prepass.source.place_of(index_at(position))

    if options.pack:
        _require_one_length(table, fields, locate)
    else:
        too_long = np.flatnonzero(table.max(axis=0) > limit)
        for at in too_long.tolist():
            field, length = fields[table[:, at].argmax()], table[:, at].max()
            cause = f"{locate(at)}: {_excess(field, length, limit, is_stored=steps is not None)}"
            if options.on_error != "skip":
                raise DataError(cause)
            prepass.left_out.add(index_at(at), cause, table.shape[1])
        table[:, too_long] = -1
    if table.max() < 0:
        raise all_are_bad()
    table, room = (table, max(1, int(limit))) if steps is None else WholeUnits.of(table, limit)
    cap = f" max_rows={options.max_rows}" if options.max_rows and not options.pack else ""
    planned_by = table if groups is None else _with_groups(table, groups)
    grouped = " in groups" if options.group_by else ""
    name = LengthsName(f"{kind}={limit} lengths={{:08x}}{cap}{grouped}", planned_by)
    planner = _ByLength(plan_settings, selection, planned_by, room, options)
    batcher = Batcher(planner, name, selection.is_fixed, int((planned_by[0] < 0).sum()))
    if not options.pack:
        check: Arrange | None = BudgetCheck(fields, room) if steps is None else None
        check = GroupCheck(options.group_by, check) if options.group_by else check
        return Batching(batcher, selection, check, table.max(axis=0) if steps is None else None)
    _doubt_cut_conversations(
        prepass, transforms, selection.members[np.flatnonzero(table[0] > room)], room
    )
    form = RowForm(fields, room, subset.name_with_filter)
    long_samples = make_long_samples(prepass, transforms, selection.members, table[0], form)
    if by_tokens:
        assert isinstance(selection, Mixture)
        selection = rows = mixed_rows(mix, selection, table[0], room, subset.limit, plan_settings)
        batcher = Batcher(_OfRows(plan_settings, rows), name)
    return Batching(batcher, selection, Packer(fields, room), table[0], long_samples)


def _by_group(
    field: str, groups: Indices, settings: PlanSettings, selection: Selection, prepass: Prepass
) -> Batching:
    table = _with_groups(np.ones((1, len(groups)), np.int64), groups)
    doubt_small_groups(Measured.of(selection, table, 0, is_grouped=True), settings, prepass)
    # Without the short batches, the others come in another order.
    form = "groups={:08x}" + (" tail=drop" if settings.tail == "drop" else "")
    name, planner = LengthsName(form, groups[None]), _ByGroup(settings, selection, table)
    batcher = Batcher(planner, name, selection.is_fixed, int((groups < 0).sum()))
    return Batching(batcher, selection, GroupCheck(field))


def _with_groups(lengths: Indices, groups: Indices) -> Indices:
    """As a last row. A sample that lacks either is left out."""
    return np.where((groups < 0) | (lengths[0] < 0), -1, np.vstack([lengths, groups]))


def _doubt_cut_conversations(
    prepass: Prepass, transforms: Transforms, long: Indices, width: int
) -> None:
    counts = np.diff(long.searchsorted(prepass.source.part_starts)).tolist()
    if count := sum(own for n, own in enumerate(counts) if has_chat(for_source(transforms, n))):
        prepass.context.doubt(
            f"{counted(count, 'conversation')} will not fit a row of loader.pack={width}, so an "
            "answer may lie in another row than its question.\nRaise it, or set chat's max_length."
        )


def _excess(field: str, length: float, limit: float, is_stored: bool) -> str:
    found, cut = f"has {length:,} elements", "set transforms.tokenize.max_length"
    if is_stored:
        found = f"is {length:,.10g}"
        cut = f'keep the others with subset.where="{field} <= {limit}"'
    return (
        f'"{field}" {found}, more than loader.max_tokens={limit}.\n'
        f"Raise that, {cut}, or pass loader.on_error=skip."
    )


def _padded(pads: list[Pad], fields: list[str], table: Indices) -> Indices:
    for pad in pads:
        table = np.stack([pad.lengths_after(*each) for each in zip(fields, table, strict=True)])
    return table


def _require_one_length(table: Indices, fields: list[str], locate: Callable[[int], str]) -> None:
    unequal = (table != table[0]).any(axis=0)
    if unequal.any():
        at = int(unequal.argmax())
        raise DataError(
            f"{locate(at)}: {listed(fields)} have the lengths {listed(table[:, at])}, and "
            "loader.pack needs one.\nKeep one with select, or tokenize them as a pair."
        )


@dataclass(frozen=True)
class _ByCount:
    plan_settings: PlanSettings
    selection: Selection

    def __call__(self, place: Placement, epoch: int) -> EpochPlan:
        return Plan(self.plan_settings, self.selection, place)


@dataclass(frozen=True)
class _ByGroup:
    plan_settings: PlanSettings
    selection: Selection
    table: Indices

    def __call__(self, place: Placement, epoch: int) -> EpochPlan:
        assert isinstance(self.plan_settings.sharding, Interleaved)
        samples = Measured.of(self.selection, self.table, epoch, is_grouped=True)
        return GroupedPlan(self.plan_settings, samples, self.plan_settings.sharding.seat(place))


@dataclass(frozen=True)
class _OfRows:
    plan_settings: PlanSettings
    rows: RowSelection

    def __call__(self, place: Placement, epoch: int) -> EpochPlan:
        return PackedPlan(self.plan_settings, self.rows, place)


@dataclass(frozen=True)
class _ByLength:
    plan_settings: PlanSettings
    selection: Selection
    table: Indices
    limit: int
    options: LoaderSettings

    def __call__(self, place: Placement, epoch: int) -> EpochPlan:
        samples = Measured.of(self.selection, self.table, epoch, bool(self.options.group_by))
        if self.options.pack:
            return PackedPlan(
                self.plan_settings, RowsOfAnEpoch(self.plan_settings, samples, self.limit), place
            )
        assert isinstance(self.plan_settings.sharding, Interleaved)
        seat = self.plan_settings.sharding.seat(place)
        return BudgetPlan(self.plan_settings, samples, self.limit, seat, self.options.max_rows)
