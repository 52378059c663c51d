"""Says in one sentence what holds a pipeline back, and what to try."""

import math

from pipelines.assembly.pipeline import Pipeline
from pipelines.diagnostics.profiling import HAND_OVER, Profile
from pipelines.diagnostics.variations import world_of
from pipelines.storage.remote.wanted import Wanted
from pipelines.transforms.views import ViewMaker
from pipelines.workers.timing import COLLATE, DECODE, PLAN, READ, REALISE, RESIZE, stage_of

_TOLERABLE_WAITING = 0.05
_BLAMED_SHARE = 0.5
_MANY_RETRIES = 0.05
_SMALL_REQUEST = 64 << 10
_MOST_WORKERS, _MOST_REQUESTS = 64, 256
_TINY_BATCH_SECONDS = 0.0005
_SEND_LESS = (
    "keep images as uint8 until they are on the device, raise loader.batch_size, or try "
    "loader.mode=auto"
)
_DOING = {
    READ: "reading",
    DECODE: "decoding images",
    RESIZE: "resizing and cropping",
    REALISE: "realising deferred values",
    COLLATE: "collating",
    PLAN: "planning",
    HAND_OVER: "handing batches over",
}


def verdict(profile: Profile, pipeline: Pipeline, cores: int) -> str:
    waiting, slowest = profile.stats["waiting_share"], profile.slowest
    if profile.step_time and waiting < _TOLERABLE_WAITING:
        return (
            f"The loader keeps up: training waits only {waiting:.0%} of the time, so the training "
            "step is the bottleneck and no override will help."
        )
    doing = _DOING.get(slowest.name, f'the transform "{slowest.name}"')
    lead = f"Training waits {waiting:.0%} of the time, and the" if profile.step_time else "The"
    share = slowest.seconds / profile.batch_seconds
    is_fetching = profile.stats.get("requests") or profile.stats.get("bytes_fetched")
    if is_fetching and profile.store_share > _BLAMED_SHARE:
        doing, share = "waiting for the store", profile.store_share
        advice = _store_advice(profile, pipeline)
    elif (advice := _advice(profile, pipeline, cores)) == _SEND_LESS:
        return f"{lead} bottleneck is sending the batches, as the actors are mostly idle: {advice}."
    return f"{lead} bottleneck is {doing} ({share:.0%} of the work): {advice}."


def _store_advice(profile: Profile, pipeline: Pipeline) -> str:
    requests, options = max(1, profile.stats["requests"]), pipeline.options
    prefetcher = pipeline.prefetcher
    spread = prefetcher.wanted(prefetcher.spread) if prefetcher else Wanted()
    is_by_row = len(spread.partial_lengths()) and options.shuffle_block != "auto"
    if is_by_row and options.shuffle and profile.stats["bytes_fetched"] / requests < _SMALL_REQUEST:
        if options.max_tokens or options.pack:
            return "raise storage.cache_gb until the data fits, since each row takes a request"
        return "try loader.shuffle_block=auto, since each row takes a request"
    if profile.stats["retries"] > _MANY_RETRIES * requests:
        fewer = max(1, pipeline.links.settings.requests // 2)
        return f"it fails or stalls on many requests, so try storage.requests={fewer}"
    later = "If the data fits the cache, later epochs will not wait"
    if (more := 2 * pipeline.links.settings.requests) <= _MOST_REQUESTS:
        return f"try storage.requests={more}. {later}"
    return f"more requests at once are unlikely to help. {later}"


def _advice(profile: Profile, pipeline: Pipeline, cores: int) -> str:
    mode, workers, busy = profile.stats["mode"], profile.stats["workers"], profile.busy_cores
    is_stream = pipeline.job.source.capabilities.is_stream
    is_copied = pipeline.options.pin_memory or pipeline.options.device  # which grows with the batch
    is_overhead = profile.slowest.name == HAND_OVER and not is_copied
    if profile.batch_seconds < _TINY_BATCH_SECONDS or is_overhead:
        for option in ("max_tokens", "batch_size"):
            if size := getattr(pipeline.options, option):
                return f"try loader.{option}={4 * size}, since each batch has a fixed cost"
    if is_stream and profile.slowest.name == READ:
        return f"try loader.stream_parts={max(4, cores)}, if the stream can split itself"
    if mode == "thread" and workers > 1 and cores > 1 and 0.7 < busy < 1.2:
        return "try loader.mode=process, since the threads share one core"
    if (
        isinstance(pipeline.worker_settings.prefetch, int)
        and pipeline.worker_settings.prefetch < workers - 1
    ):
        return f"try loader.prefetch={2 * workers}, since most workers have nothing to do"
    steps = pipeline.feed.steps(world_of(pipeline), 0)
    if steps and steps < workers:
        size = max(1, pipeline.options.batch_size * steps // workers)
        return f"try loader.batch_size={size}, since an epoch has fewer batches than workers"
    if mode == "ray":
        return _cluster_advice(profile)
    sleeps = busy < 0.5 * min(max(1, workers), cores)
    if sleeps:
        if workers < _MOST_WORKERS:
            return f"try loader.workers={min(_MOST_WORKERS, max(_workers_needed(profile), 8))}"
        is_scattered = pipeline.options.shuffle and not pipeline.options.shuffle_block
        if profile.slowest.name == READ and is_scattered:
            return "try loader.shuffle_block=256, to seek less"
    elif workers < cores:
        advice = f"try loader.workers={cores}"
        return f"{advice} loader.mode=process" if mode == "inline" else advice
    elsewhere = ""
    if not sleeps and profile.slowest.name not in (PLAN, HAND_OVER):
        elsewhere = f"loader.mode=ray loader.workers={_workers_needed(profile)}"
    if not is_stream and (override := _cache_override(profile.slowest.name, pipeline)):
        return f"try {override}, to do it only once" + (
            f", or {elsewhere}, to use other machines' cores" if elsewhere else ""
        )
    if elsewhere:
        return f"this machine's cores are the limit, so try {elsewhere}, or make it cheaper"
    return "more workers will not help on this machine, so it has to get cheaper"


def _workers_needed(profile: Profile) -> int:
    workers: int = max(1, profile.stats["workers"])
    if not profile.step_time:
        return 4 * workers
    return max(math.ceil(profile.batch_seconds / profile.step_time * 1.25), 2 * workers)


def _cluster_advice(profile: Profile) -> str:
    stats = profile.stats
    working = profile.batch_seconds * stats["batches"] / stats["seconds"]
    if working < _BLAMED_SHARE * profile.actors:
        return _SEND_LESS
    if profile.actors < stats["workers"]:
        return (
            f"the cluster has room for {profile.actors} of {stats['workers']} actors, so add nodes"
        )
    return f"try loader.workers={_workers_needed(profile)}, with nodes enough for them"


def _cache_override(stage: str, pipeline: Pipeline) -> str | None:
    """A cache step after the stage and before anything random, if there is such a place."""
    links = getattr(pipeline.job.transform, "links", [])
    if len(links) < len(pipeline.transforms) or stage in (COLLATE, PLAN, HAND_OVER):
        return None
    has_views = any(isinstance(each.instance, ViewMaker) for each in pipeline.transforms.values())
    if stage == RESIZE and has_views:  # which resize after any cache step
        return None
    names = [link.name for link in links]
    # Floats would take four times the room.
    stops = [at for at, link in enumerate(links) if link.may_vary or link.name == "to_tensor"]
    stages = list(map(stage_of, names))
    done_after = 0 if stage == RESIZE else -1
    if stage in stages:
        done_after = stages.index(stage)
    if stops and stops[0] <= done_after:
        return None
    return f"transforms.cache.before={names[stops[0]]}" if stops else "transforms.cache.max_gb=100"
