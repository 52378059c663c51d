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
    """All ranks follow one order, and rank r takes the r-th batch of each step."""

    def seat(self, place: Placement) -> Placement:
        return place


@register.sharding("none")
class Unsharded(Interleaved):
    """Every rank gets everything."""

    def seat(self, place: Placement) -> Placement:
        return ALONE


@register.sharding("self")
class SelfSharded:
    """For a stream that gives each rank its own samples."""

    def shares(self, source: Source, world_size: int) -> list[list[range]]:
        raise ConfigError(
            "sharding=self is for streams, and this source has a length.\n"
            "Leave it out. If each rank was given other data, pass sharding=none."
        )


@register.sharding("contiguous")
class Contiguous:
    """Each rank gets its share of `shards` consecutive ranges, a batch from each in turn."""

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
    """Each rank gets whole files, balanced by sample count."""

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
