"""The built-in ways to divide a source between ranks."""

import heapq
from itertools import pairwise

import numpy as np

from pipelines.components.options import Positive
from pipelines.components.registry import register
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Source
from pipelines.core.ranks import ALONE, Placement
from pipelines.plan.tails import even_edge


@register.sharding("interleaved")
class Interleaved:
    """All ranks follow one order, and rank r takes the r-th batch of each step.

    This is the default. A checkpoint resumes on any number of ranks and with any batch size.
    """

    def seat(self, place: Placement) -> Placement:
        return place


@register.sharding("none")
class Unsharded(Interleaved):
    """Every rank gets all the samples.

    A checkpoint resumes with any batch size.
    """

    def seat(self, place: Placement) -> Placement:
        return ALONE


@register.sharding("self")
class SelfSharded:
    """For a stream that gives each rank its own samples.

    Within an epoch, a checkpoint resumes only with the same ranks and batch size.
    """

    def shares(self, source: Source, world_size: int) -> list[list[range]]:
        raise ConfigError(
            "sharding=self is for streams, and this source has a length.\n"
            "Leave it out. If each rank was given other data, pass sharding=none."
        )


@register.sharding("contiguous")
class Contiguous:
    """Each rank reads its own consecutive ranges of the data.

    A rank takes a batch from each of its ranges in turn, and shuffling stays within a range. Within
    an epoch, a checkpoint resumes only with the same ranks and batch size.

    Args:
        shards: The number of ranges, a multiple of the number of ranks. By default one for each
            rank.
    """

    in_turn = True

    def __init__(self, shards: Positive | None = None) -> None:
        self._shards = shards

    def shares(self, source: Source, world_size: int) -> list[list[range]]:
        shards = self._shards or world_size
        if shards % world_size:
            raise ConfigError(
                f"sharding.shards is {shards}, which {world_size} ranks cannot share equally.\n"
                f"Set it to a multiple of {world_size}, or leave it out."
            )
        per_rank = _split(range(len(source)), world_size)
        return [_split(share, shards // world_size) for share in per_rank]


@register.sharding("files")
class WholeFiles:
    """Each rank reads whole files, the same ones in every epoch.

    The files are balanced by their numbers of samples, and shuffling spans a rank's files. A rank
    with far fewer samples gets smaller batches throughout. Within an epoch, a checkpoint resumes
    only with the same ranks and batch size.
    """

    def shares(self, source: Source, world_size: int) -> list[list[range]]:
        if not hasattr(source, "file_sizes"):
            raise ConfigError(
                "sharding=files needs to know the source's files.\n"
                "Give the source a `file_sizes` attribute, or use sharding=contiguous."
            )
        sizes = np.asarray(source.file_sizes, np.int64)
        starts = np.cumsum(sizes) - sizes
        shares: list[list[range]] = [[] for _ in range(world_size)]
        loads = [(0, rank) for rank in range(world_size)]
        largest_first = np.argsort(-sizes, kind="stable")
        for start, size in np.stack([starts, sizes], axis=1)[largest_first].tolist():
            load, rank = loads[0]
            shares[rank].append(range(start, start + size))
            heapq.heapreplace(loads, (load + size, rank))
        return [sorted(share, key=lambda file: file.start) for share in shares]


def _split(whole: range, parts: int) -> list[range]:
    edges = [whole.start + even_edge(len(whole), parts, part) for part in range(parts + 1)]
    return [range(start, stop) for start, stop in pairwise(edges)]
