"""Which samples make up an epoch: a subset, a mixture of sources, or one of classes."""

import zlib

import numpy as np

from pipelines.assembly.class_numbers import find_classes
from pipelines.assembly.left_out import all_are_bad
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.room import require_room
from pipelines.assembly.subset import Subset
from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice
from pipelines.plan.mixture import Mixture, mixture_in, weights_by_size, whole_weights
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import JoinedMembers, Members
from pipelines.sources.mix import Mix


def make_selection(
    prepass: Prepass, subset: Subset, balance: str | None, plan_settings: PlanSettings
) -> Selection:
    source = prepass.source.instance
    if isinstance(source, Mix):
        if balance:
            raise ConfigError("loader.balance would overrule the mix's weights.\nKeep one of them.")
        return _mixed(source, prepass, subset, plan_settings)
    whole = Selection(source)
    if not subset.is_everything:
        parts = subset.members(prepass)
        whole = Selection(source, parts[0], subset.name_of(parts))
    if not balance:
        return whole
    _tell_if_evaluated(subset, "loader.balance", "{loader: {balance: null}}")
    return _balanced(whole, balance, prepass, plan_settings, subset.is_filtered)


def _mixed(mix: Mix, prepass: Prepass, subset: Subset, plan_settings: PlanSettings) -> Mixture:
    parts = subset.members(prepass)
    names = [name for name, part in zip(mix.names, parts, strict=True) if len(part)]
    groups = [part for part in parts if len(part)]
    if emptied := [n for n in mix.names if n not in names and (mix.weights or {}).get(n)]:
        raise ConfigError(
            f"The subset keeps no sample of source.sources.{emptied[0]} in the split "
            f'"{subset.split}".\nKeep some, or set source.weights.{emptied[0]}=0.'
        )
    sizes = [len(group) for group in groups]
    members = None if subset.is_everything else JoinedMembers(groups)
    size = min(mix.size or sum(sizes), subset.limit or mix.size or sum(sizes))
    if mix.weights:
        weights = whole_weights([mix.weights[name] for name in names])
    else:
        weights = weights_by_size(sizes, mix.temperature)
    shares = zip(weights, sizes, strict=True)
    if any(weight * size != count * sum(weights) for weight, count in shares):
        unweighted = "{source: {weights: null, temperature: null, size: null}}"
        _tell_if_evaluated(
            subset, "The mix", f"{unweighted} and no subset.limit" if subset.limit else unweighted
        )
    whole = Selection(mix, members, subset.name_of(parts))
    order = plan_settings.order
    return mixture_in(order)(whole, groups, weights, size, order, plan_settings.seed)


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


def _tell_if_evaluated(subset: Subset, cause: str, fix: str) -> None:
    if subset.split != "train":
        notice(
            f'{cause} draws by weight in the split "{subset.split}" too, so a pass repeats or '
            f"omits samples, and differs from the last.\nTo evaluate each once, set eval: {fix}."
        )
