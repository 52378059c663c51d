"""Which samples make up an epoch: a subset, a mixture of sources, or one of classes."""

from dataclasses import replace
from functools import partial

import numpy as np

from pipelines.assembly.class_numbers import find_classes
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.subset import Subset
from pipelines.core.errors import ConfigError
from pipelines.plan.mixture import Mixture, weights_by_size, whole_weights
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
        return _mixed(source, prepass, subset, plan_settings)
    members = None
    if not subset.is_everything:
        members = subset.members(len(source), partial(find_classes, prepass))
    whole = Selection(source, members, subset.name)
    return _balanced(whole, balance, prepass, plan_settings) if balance else whole


def _mixed(mix: Mix, prepass: Prepass, subset: Subset, plan_settings: PlanSettings) -> Mixture:
    """Each source is split on its own, so it has the same splits in any mix and alone."""
    groups, offset = [], 0
    for part in mix.parts:
        classes_of = partial(find_classes, replace(prepass, source=part))
        groups.append(subset.members(part.size, classes_of).shifted(offset))
        offset += part.size
    sizes = [len(group) for group in groups]
    members = None
    if not subset.is_everything:
        members = Members.listed(np.concatenate([group.all() for group in groups]))
    size = min(mix.size or sum(sizes), subset.limit or mix.size or sum(sizes))
    if mix.weights:
        weights = whole_weights([mix.weights[name] for name in mix.names])
    else:
        weights = weights_by_size(sizes, mix.temperature)
    whole = Selection(mix, members, subset.name)
    return Mixture(whole, groups, weights, size, plan_settings.order, plan_settings.seed)


def _balanced(
    whole: Selection, field: str, prepass: Prepass, plan_settings: PlanSettings
) -> Mixture:
    indices = whole.members.all()
    classes = find_classes(prepass, field, "loader.balance")[indices]
    indices, classes = indices[classes >= 0], classes[classes >= 0]
    by_class = np.argsort(classes, kind="stable")
    parts = np.split(indices[by_class], np.flatnonzero(np.diff(classes[by_class])) + 1)
    groups = [Members.listed(part) for part in parts]
    return Mixture(
        whole, groups, [1] * len(groups), len(whole), plan_settings.order, plan_settings.seed
    )
