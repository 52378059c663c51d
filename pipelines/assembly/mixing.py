"""The mixture that draws from the sources of a mix: their samples, or their packed rows."""

from collections.abc import Callable
from fractions import Fraction
from functools import partial

import numpy as np

from pipelines.assembly.lengths import groups_of
from pipelines.assembly.prepass import Prepass, Question
from pipelines.assembly.subset import Subset
from pipelines.core.errors import ConfigError, DataError
from pipelines.core.progress import notice
from pipelines.core.protocols import Indices
from pipelines.plan.mixture import Mixture, mixture_in
from pipelines.plan.packing import Packing
from pipelines.plan.plan import PlanSettings
from pipelines.plan.row_mixture import PackedSource, RowMixture
from pipelines.plan.schedule import Stage
from pipelines.plan.selection import Selection
from pipelines.plan.subsets import JoinedMembers
from pipelines.plan.weights import weights_by_size, whole_weights
from pipelines.sources.mix import Mix, require_same_fields
from pipelines.sources.mix_stages import Weights, weights_of


def mixed_samples(mix: Mix, prepass: Prepass, subset: Subset, settings: PlanSettings) -> Mixture:
    groups = subset.members(prepass)
    sizes = list(map(len, groups))
    if emptied := _wanted_but_empty(mix, sizes):
        raise ConfigError(
            f"The subset keeps no sample of source.sources.{emptied} in the split "
            f'"{subset.split}".\nKeep some, or set source.weights.{emptied}=0.'
        )
    members = None if subset.is_everything else JoinedMembers(list(filter(len, groups)))
    whole = Selection(mix, members, subset.name.of(groups))
    first, *later = _stages(mix, partial(_of_samples, mix, sizes))
    size, order = epoch_sizes(mix, sizes, subset.limit)[-1], settings.order
    return mixture_in(order)(whole, groups, first.weights, size, order, settings.seed, later)


def mixed_rows(
    mix: Mix,
    samples: Mixture,
    lengths: Indices,
    width: int,
    limit: int | None,
    settings: PlanSettings,
) -> RowMixture:
    """`lengths` has -1 for a bad sample."""
    sources = []
    for group, own in zip(samples.groups, by_source(samples, lengths), strict=True):
        sources.append(PackedSource(group.all()[own >= 0], Packing(own[own >= 0], width)))
    rows = [len(each.packing) for each in sources]
    tokens = [int(each.packing.lengths.sum()) for each in sources]
    if emptied := _wanted_but_empty(mix, tokens):
        raise DataError(
            f"source.sources.{emptied} has no token to draw.\n"
            f"Mend its samples, or set source.weights.{emptied}=0."
        )
    first, *later = _stages(mix, partial(_of_rows, mix, rows, tokens))
    size = epoch_sizes(mix, rows, limit)[-1]
    return RowMixture(sources, first.weights, size, settings.order, settings.seed, later)


def by_source(samples: Mixture, lengths: Indices) -> list[Indices]:
    return np.split(lengths, np.cumsum(list(map(len, samples.groups)))[:-1])


def epoch_sizes(mix: Mix, sizes: list[int], limit: int | None) -> list[int]:
    """With only the first source, the first two, and so on. Those of later stages do not count."""
    named = set(mix.stages[0].weights)
    counted = [size if name in named else 0 for name, size in zip(mix.names, sizes, strict=True)]
    totals = (mix.size or total for total in np.cumsum(counted).tolist())
    return [min(total, limit or total) for total in totals]


def require_rows_alike(mix: Mix) -> None:
    """Without packing, weights count tokens only where every sample has as many."""
    lengths = {part.windows and part.windows.length for part in mix.parts}
    if None in lengths or len(lengths) > 1:
        raise ConfigError(
            "source.by=tokens mixes rows of one width, and these samples may differ in length.\n"
            "Set loader.pack, or give every source the same window."
        )


def require_same_fields_after(prepass: Prepass, samples: Selection) -> None:
    """Their own transforms. A source that a late stage adds would else fail only then."""
    transforms = prepass.decoding.steps(prepass.source) | prepass.own_transforms
    found = []
    for part, members in groups_of(prepass, samples):
        question = Question("", members, transforms, list, realises=False, part=part)
        fields = prepass.about_first(question, "fields", on_bad=lambda index, cause: None)
        if fields is not None:
            found.append((prepass.source.instance.names[part], fields))
            require_same_fields(found[-1], found[0])


def tell_if_uneven(mixture: Mixture, subset: Subset) -> None:
    first, *later = mixture.schedule.stages
    shares, total = zip(first.weights, mixture.groups, strict=True), sum(first.weights)
    if later or any(weight * len(mixture) != len(group) * total for weight, group in shares):
        keys = ["weights", "temperature", "size", *(["stages"] if later else [])]
        fix = f"{{source: {{{', '.join(f'{key}: null' for key in keys)}}}}}"
        tell_if_evaluated(subset, "The mix", f"{fix} and no subset.limit" if subset.limit else fix)


def tell_if_evaluated(subset: Subset, cause: str, fix: str) -> None:
    if subset.split != "train":
        notice(
            f'{cause} draws by weight in the split "{subset.split}" too, so a pass repeats or '
            f"omits samples, and differs from the last.\nTo evaluate each once, set eval: {fix}."
        )


def _wanted_but_empty(mix: Mix, sizes: list[int]) -> str | None:
    for stage in mix.stages:
        wanted = zip(mix.names, weights_of(mix.names, stage.weights), sizes, strict=True)
        found = {name: size for name, weight, size in wanted if weight}
        if not (any if isinstance(stage.weights, list) else all)(found.values()):
            return next(name for name, size in found.items() if not size)
    return None


def _stages(mix: Mix, as_whole: Callable[[Weights], list[int]]) -> list[Stage]:
    return [Stage(each.at, as_whole(each.weights)) for each in mix.stages]


def _of_samples(mix: Mix, sizes: list[int], weights: Weights) -> list[int]:
    given = weights_of(mix.names, weights)
    if isinstance(weights, dict):
        return whole_weights(given)
    drawn = [size if weight else 0 for size, weight in zip(sizes, given, strict=True)]
    return weights_by_size(drawn, mix.temperature)


def _of_rows(mix: Mix, rows: list[int], tokens: list[int], weights: Weights) -> list[int]:
    """A source whose rows are less full needs more of them for its share."""
    if isinstance(weights, list) and not mix.temperature:
        return _of_samples(mix, rows, weights)
    shares = zip(_of_samples(mix, tokens, weights), rows, tokens, strict=True)
    return whole_weights([Fraction(share * own, max(1, total)) for share, own, total in shares])
