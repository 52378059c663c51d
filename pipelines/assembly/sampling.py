"""Which samples make up an epoch: a subset, a mixture of sources, or one of classes."""

from dataclasses import replace

import numpy as np

from pipelines.assembly.prepass import Prepass
from pipelines.assembly.subset import Subset
from pipelines.core.errors import ConfigError
from pipelines.plan.mixture import Mixture
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import Members
from pipelines.sources.mix import Mix


def make_selection(
    prepass: Prepass, subset: Subset, balance: str | None, plan_settings: PlanSettings
) -> Selection:
    source = prepass.origin[0]
    if isinstance(source, Mix):
        if balance:
            raise ConfigError("loader.balance would overrule the mix's weights.\nKeep one of them.")
        return _mixed(source, prepass, subset, plan_settings)
    members = None if subset.is_everything else subset.members(len(source), prepass.classes)
    whole = Selection(source, members, subset.name)
    return _balanced(whole, balance, prepass, plan_settings) if balance else whole


def _mixed(mix: Mix, prepass: Prepass, subset: Subset, plan_settings: PlanSettings) -> Mixture:
    """Each source is split on its own, so it has the same splits in any mix and alone."""
    groups, offset = [], 0
    for component in mix.components:
        size, classes_of = len(component[0]), replace(prepass, origin=component).classes
        groups.append(subset.members(size, classes_of).shifted(offset))
        offset += size
    sizes = [len(group) for group in groups]
    members = None
    if not subset.is_everything:
        members = Members.listed(np.concatenate([group.all() for group in groups]))
    size = min(mix.size or sum(sizes), subset.limit or mix.size or sum(sizes))
    whole = Selection(mix, members, subset.name)
    return Mixture(whole, groups, mix.weights(sizes), size, plan_settings.order, plan_settings.seed)


def _balanced(
    whole: Selection, field: str, prepass: Prepass, plan_settings: PlanSettings
) -> Mixture:
    indices = whole.members.all()
    classes = prepass.classes(field, "loader.balance")[indices]
    indices, classes = indices[classes >= 0], classes[classes >= 0]
    by_class = np.argsort(classes, kind="stable")
    parts = np.split(indices[by_class], np.flatnonzero(np.diff(classes[by_class])) + 1)
    groups = [Members.listed(part) for part in parts]
    return Mixture(
        whole, groups, [1] * len(groups), len(whole), plan_settings.order, plan_settings.seed
    )
