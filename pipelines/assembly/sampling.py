"""Which samples make up an epoch: a subset, a mixture of sources, or one of classes."""

import zlib

import numpy as np

from pipelines.assembly.class_numbers import find_classes
from pipelines.assembly.left_out import all_are_bad
from pipelines.assembly.mixing import mixed_samples, tell_if_evaluated
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.room import require_room
from pipelines.assembly.subset import Subset
from pipelines.core.errors import ConfigError
from pipelines.plan.mixture import Mixture, mixture_in
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import Members
from pipelines.sources.mix import Mix


def make_selection(
    prepass: Prepass, subset: Subset, balance: str | None, plan_settings: PlanSettings
) -> Selection:
    source = prepass.source.instance
    if isinstance(source, Mix):
        if balance:
            raise ConfigError("loader.balance would overrule the mix's weights.\nKeep one of them.")
        return mixed_samples(source, prepass, subset, plan_settings)
    whole = Selection(source)
    if not subset.is_everything:
        parts = subset.members(prepass)
        whole = Selection(source, parts[0], subset.name.of(parts))
    if not balance:
        return whole
    tell_if_evaluated(subset, "loader.balance", "{loader: {balance: null}}")
    return _balanced(whole, balance, prepass, plan_settings, subset.is_filtered)


def _balanced(
    whole: Selection, field: str, prepass: Prepass, plan_settings: PlanSettings, is_filtered: bool
) -> Mixture:
    read = int(whole.members[np.array([len(whole) - 1])][0]) + 1
    require_room("loader.balance", read)
    indices = whole.members.all()

    def on_bad(index: int, cause: str) -> None:
        if indices[indices.searchsorted(index)] == index:
            prepass.left_out.add(index, cause, len(whole))

    # Saved states have the classes numbered from the source's start. But a filter may be there
    # to drop the samples without one.
    asked = whole.members if is_filtered else Members.first(read)
    classes = find_classes(prepass, field, "loader.balance", asked, on_bad)
    classes = classes if is_filtered else classes[indices]
    indices, classes = indices[classes >= 0], classes[classes >= 0]
    if not len(indices):
        raise all_are_bad()
    by_class = np.argsort(classes, kind="stable")
    parts = np.split(indices[by_class], np.flatnonzero(np.diff(classes[by_class])) + 1)
    groups = [Members.listed(part) for part in parts]
    mixture = mixture_in(plan_settings.order)(
        whole, groups, [1] * len(groups), len(whole), plan_settings.order, plan_settings.seed
    )
    mixture.classes = f"{zlib.crc32(indices[by_class].astype('<i8').data):08x}"
    return mixture
