"""All the parts of a loader, made from a config."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.assembly.batching import make_batching
from pipelines.assembly.collate import Collate
from pipelines.assembly.decoding import Decoding
from pipelines.assembly.left_out import LeftOut
from pipelines.assembly.mix_shares import StageShares
from pipelines.assembly.mixing import require_same_fields_after
from pipelines.assembly.parts import GivenObjects, Parts, loader_settings, make_parts
from pipelines.assembly.planning import make_planning
from pipelines.assembly.prefetching import (
    make_prefetcher,
    tell_of_costly_order,
    with_blocks_for_actors,
)
from pipelines.assembly.prepass import Prepass
from pipelines.assembly.sampling import make_selection
from pipelines.assembly.stages import make_stages
from pipelines.assembly.subset import Subset
from pipelines.assembly.transforms import Transforms, field_types_after
from pipelines.batch.causal_lm import CausalLm
from pipelines.batch.collate import Collator
from pipelines.batch.job import Job
from pipelines.batch.packed_rows import Packer
from pipelines.batch.picture_stacking import realised_for_stacking
from pipelines.batch.prefetching import Prefetcher
from pipelines.config.settings import (
    LoaderSettings,
    ShardingSettings,
    read_settings,
)
from pipelines.core.errors import ConfigError
from pipelines.core.progress import notice, quick_tasks_on_one_line
from pipelines.core.work import Work
from pipelines.feeds.feed import Feed
from pipelines.feeds.planned import Planned
from pipelines.feeds.streamed import Streamed, StreamSettings
from pipelines.plan.order import InOrder
from pipelines.plan.plan import PlanSettings
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage import store_for
from pipelines.storage.remote.links import Links
from pipelines.workers.merging import samples_at_once
from pipelines.workers.mode_choice import WorkerSettings

if TYPE_CHECKING:
    from pipelines.workers.cluster.team import ActorTeam


@dataclass(frozen=True)
class Pipeline:
    feed: Feed
    job: Job
    worker_settings: WorkerSettings
    options: LoaderSettings
    ranks: ShardingSettings
    transforms: Transforms
    """After the steps of `decode`."""
    collate: Collate | None
    """The user's own, which takes the place of stacking."""
    collator_with: Callable[[Collate | None], Collator]
    """The job's last stage, for any collate function."""
    doubts: list[str]
    """What the parts had to guess about the data."""
    links: Links
    """To the fetchers of its remote files."""
    prefetcher: Prefetcher | None
    shares: list[StageShares]
    """Of a mix."""
    kept: int | None = None
    """How many samples the `subset` section keeps, if there is one and that is known."""
    samples_at_once: int = 0
    """If set, the batches of about so many samples are made as one."""

    @property
    def has_own_collate(self) -> bool:
        return self.collate is not None

    @property
    def is_for_causal_lm(self) -> bool:
        return isinstance(self.collate, CausalLm)

    @property
    def types_may_vary(self) -> bool:
        """From batch to batch. Batches are made as one only where they cannot."""
        return not self.samples_at_once

    @property
    def gives_arrays(self) -> bool:
        """Whether the job's batches are ours, with arrays that are still to become tensors."""
        return self.is_for_causal_lm or not self.has_own_collate


@quick_tasks_on_one_line()
def assemble(
    config: Mapping[str, Any],
    source: Any = None,
    transforms: Iterable[Callable[..., Any]] = (),
    collate: Collate | None = None,
) -> Pipeline:
    given = GivenObjects(source, [transforms] if callable(transforms) else [*transforms], collate)
    options = loader_settings(read_settings(config))
    if options.max_tokens and options.batch_size != LoaderSettings.batch_size:
        notice(
            "loader.batch_size has no effect beside loader.max_tokens.\nFor smaller batches, lower "
            "loader.max_tokens, or cap their samples with loader.max_rows."
        )
    if not options.uses_cluster:
        if options.ray and options.workers != 0:
            notice(
                f"loader.ray is set, but loader.mode is {options.mode}, so this machine makes the "
                "batches.\nPass loader.mode=ray to use the cluster."
            )
        return _planned(make_parts(config, given), None)
    if find_spec("ray") is None:
        raise ConfigError('loader.mode=ray needs Ray.\npip install "batch-pipelines[ray]"')
    from pipelines.assembly.rebuilding import make_with_team

    parts, team = make_with_team(config, given)
    with team.kept():
        return _planned(parts, team)


def _planned(parts: Parts, team: "ActorTeam | None") -> Pipeline:
    options, plan_settings, context = parts.options, parts.plan_settings, parts.context
    resolved, subset, decoding = parts.source, parts.subset, parts.decoding
    own, named, collate = parts.own_transforms, parts.transforms, parts.collate
    seed, skips = plan_settings.seed, context.skips_bad_samples
    worker_settings = WorkerSettings(
        options.mode, options.workers, options.prefetch, options.timeout, team
    )

    feed: Feed
    stand_ins: list[int] = []
    shares: list[StageShares] = []
    kept = arrange = long_samples = None
    if resolved.capabilities.is_stream:
        feed = _streamed(resolved, options, plan_settings, subset, decoding, worker_settings)
    else:
        left_out = LeftOut(options.max_bad_share)
        prepass = Prepass(resolved, decoding, seed, worker_settings, context, left_out, own)
        selection = make_selection(prepass, subset, options.balance, plan_settings)
        if own:
            require_same_fields_after(prepass, selection)
        batching = make_batching(options, plan_settings, selection, named, prepass, subset)
        feed, shares = make_planning(options, plan_settings, subset, selection, batching, prepass)
        arrange, long_samples = batching.arrange, batching.long_samples
        stand_ins = selection.stand_ins().tolist()
        kept = None if subset.is_everything else len(selection.members)
    if isinstance(collate, CausalLm) and isinstance(arrange, Packer):
        collate.packed_fields = arrange.fields
    whole = not (collate is None or isinstance(collate, CausalLm) or named or arrange)
    read, chain, read_ahead = make_stages(resolved, named, seed, context, whole)
    if long_samples:
        read_ahead = read_ahead.only_for(long_samples.without)
    prefetcher = None
    if isinstance(feed, Planned):
        spread, access = np.array(stand_ins, np.int64), context.access
        prefetcher = make_prefetcher(resolved, named, read, spread, access, context, long_samples)
        if prefetcher:
            tell_of_costly_order(prefetcher, options, len(selection), context)
    links = store_for(context).links
    links.raise_any_outage()

    field_types = field_types_after(named, resolved.field_types)

    def collator_with(custom: Collate | None) -> Collator:
        return Collator(resolved, custom, options.with_index, seed, arrange, field_types)

    job = Job(resolved, read, chain, collator_with(collate), skips, read_ahead, stand_ins)
    job.long_samples = long_samples
    if collate is None:
        job.realise = realised_for_stacking
    is_plain = not (named or collate or arrange or options.timeout) and job.work is Work.LIGHT
    sample_bytes = resolved.capabilities.fixed_sample_bytes
    at_once = samples_at_once(sample_bytes) if is_plain and sample_bytes else 0
    return Pipeline(
        feed,
        job,
        worker_settings,
        options,
        parts.ranks,
        named,
        collate,
        collator_with,
        context._doubts,
        links,
        with_blocks_for_actors(prefetcher, job, worker_settings),
        shares,
        kept,
        at_once,
    )


def _streamed(
    stream: ResolvedSource,
    options: LoaderSettings,
    plan_settings: PlanSettings,
    subset: Subset,
    decoding: Decoding,
    worker_settings: WorkerSettings,
) -> Streamed:
    kept = subset.for_stream(stream, decoding, plan_settings.seed)
    for option in ("max_tokens", "pack", "balance", "group_by", "skip_steps"):
        if getattr(options, option):
            raise ConfigError(
                f"loader.{option} plans ahead, which a stream does not allow.\n"
                "Save the data to files, or leave the option out."
            )
    buffer = None if plan_settings.order == InOrder() else options.shuffle_buffer
    shown, skips = options.progress is not False, options.on_error == "skip"
    how = StreamSettings(buffer, options.stream_parts, kept, subset.name_with_filter, shown, skips)
    return Streamed(stream, plan_settings, how, worker_settings)
