"""The feed of a source with a length, from its selection and its batching."""

from typing import NamedTuple

from pipelines.assembly.batching import Batching
from pipelines.assembly.mix_shares import StageShares, shares_of, tell_of_token_shares
from pipelines.assembly.mixing import epoch_sizes, tell_if_uneven
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.subset import Subset
from pipelines.config.settings import LoaderSettings
from pipelines.feeds.mix_states import MixOrder, MixStates
from pipelines.feeds.planned import Planned
from pipelines.feeds.position import States
from pipelines.feeds.skipped_steps import WithoutSteps
from pipelines.plan.mixture import Mixture, MixtureInBlocks
from pipelines.plan.plan import PlanSettings
from pipelines.plan.selection import Selection
from pipelines.plan.sharding import Interleaved
from pipelines.sources.mix import Mix


class Planning(NamedTuple):
    feed: Planned
    shares: list[StageShares]
    """Of a mix."""


def make_planning(
    options: LoaderSettings,
    settings: PlanSettings,
    subset: Subset,
    selection: Selection,
    batching: Batching,
    prepass: Prepass,
) -> Planning:
    source, drawn, lengths = prepass.source, batching.drawn, batching.batcher.name
    if isinstance(selection, Mixture) and isinstance(source.instance, Mix):
        states, shares = _of_mix(options, settings, subset, selection, batching, prepass)
    else:
        order = " ".join(filter(None, (str(settings.order), drawn.name, lengths and lengths.of())))
        states, shares = States(source, len(drawn), settings.seed, order, drawn.classes), []
    arguments = settings, drawn, batching.batcher, prepass.left_out.causes, states
    if options.skipped_steps and subset.split == "train":
        return Planning(WithoutSteps(options.skipped_steps, *arguments), shares)
    return Planning(Planned(*arguments), shares)


def _of_mix(
    options: LoaderSettings,
    settings: PlanSettings,
    subset: Subset,
    samples: Mixture,
    batching: Batching,
    prepass: Prepass,
) -> tuple[States, list[StageShares]]:
    mix, drawn = prepass.source.instance, batching.drawn
    assert isinstance(drawn, Mixture)
    shares = shares_of(mix, samples, drawn, batching.lengths)
    tell_if_uneven(drawn, subset)
    if options.pack and not mix.by and (mix.weights or mix.temperature):
        tell_of_token_shares(shares[0], prepass.context)
    if rearranged_by := _what_rearranges(options, settings, samples, drawn):
        _doubt_stages_within_epochs(drawn, rearranged_by, prepass)
    order = MixOrder(
        shuffle=str(settings.order),
        subset=subset.name,
        members=samples.groups,
        mixture=drawn,
        lengths=batching.batcher.name,
        epoch_sizes=epoch_sizes(mix, list(map(len, drawn.groups)), subset.limit),
        is_drawn_in_order=not rearranged_by,
    )
    return MixStates(prepass.source, settings.seed, order), shares


def _what_rearranges(
    options: LoaderSettings, settings: PlanSettings, samples: Mixture, drawn: Mixture
) -> str | None:
    """The setting under which the draws of an epoch do not come one after another."""
    if isinstance(drawn, MixtureInBlocks):
        return "loader.shuffle_block=auto"
    if not isinstance(settings.sharding, Interleaved):
        return "this sharding"
    if options.max_tokens or options.group_by:
        return f"loader.{options.planner}"
    return "loader.pack without source.by=tokens" if options.pack and drawn is samples else None


def _doubt_stages_within_epochs(mixture: Mixture, cause: str, prepass: Prepass) -> None:
    size = len(mixture)
    if at := next((each.at for each in mixture.schedule.stages if each.at % size), None):
        prepass.context.doubt(
            f"A stage begins at draw {at:,}, within epoch {at // size}. Under {cause} an epoch's "
            "draws come in another order, so all of that epoch is a blend of two stages.\n"
            f"Let stages begin at multiples of source.size, which is {size:,}."
        )
