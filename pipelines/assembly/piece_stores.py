"""Which samples are too long to be made again for each row, and where their pieces are kept."""

import zlib
from functools import partial
from pathlib import Path

import numpy as np

from pipelines.assembly.prepass import Prepass
from pipelines.assembly.source_transforms import for_source
from pipelines.assembly.transforms import Transforms, chain_of, split_at_cache
from pipelines.batch.long_samples import LongSamples
from pipelines.cache_step.identity import Identity, records_path
from pipelines.cache_step.piece_places import LastingPieces, PassingPieces
from pipelines.cache_step.pieces import PieceFile
from pipelines.core.protocols import BuiltIn, Indices
from pipelines.plan.subsets import Members
from pipelines.storage.cache.drafts import scratch_folder
from pipelines.storage.cache.record_file import RecordFile
from pipelines.transforms.cache_point import CachePoint

# A sample of up to so many rows is made for each. Ids that are only copied cost far less.
_ROWS_MADE_ANEW, _ROWS_COPIED_ANEW = 2, 16


def make_long_samples(
    prepass: Prepass,
    transforms: Transforms,
    members: Members,
    lengths: Indices,
    fields: list[str],
    width: int,
) -> LongSamples | None:
    candidates = np.flatnonzero(lengths > _ROWS_MADE_ANEW * width)
    indices, rows = members[candidates], -(-lengths[candidates] // width)
    starts = np.cumsum([0, *(part.size for part in prepass.source.parts)])
    edges, tables = indices.searchsorted(starts), []
    stores: list[LastingPieces | PassingPieces] = []
    for number, part in enumerate(prepass.source.parts):
        own, steps = np.arange(*edges[number : number + 2]), for_source(transforms, number)
        if part.capabilities.knows_lengths and not steps:
            own = own[rows[own] > _ROWS_COPIED_ANEW]
        if len(own):
            counts = rows[own] + 1
            tables.append(
                [indices[own], np.full_like(own, len(stores)), np.cumsum(counts) - counts]
            )
            layout = np.stack([indices[own] - starts[number], lengths[candidates[own]]])
            stores.append(_store(prepass, number, steps, layout, fields, width))
    if not stores:
        return None
    indices, store_numbers, firsts = np.concatenate(tables, axis=1)
    return LongSamples(indices, store_numbers, firsts, stores, fields, width)


def _store(
    prepass: Prepass, part: int, steps: Transforms, layout: Indices, fields: list[str], width: int
) -> LastingPieces | PassingPieces:
    """`layout` has the number and the length of each long sample of that source."""
    _, point, uncached = split_at_cache(steps)
    records, cache_dir = int((1 - layout[1] // -width).sum()), prepass.context.cache_dir
    new_file = partial(_piece_file, records, (point or CachePoint()).max_bytes, fields, width)
    draws = any(link.may_vary for link in chain_of(uncached, 0).links)
    is_ours = all(isinstance(each.instance, BuiltIn) for each in uncached.values())
    identity = prepass.identity(steps, part) if is_ours and not draws else None
    if identity is None:
        return PassingPieces(scratch_folder(cache_dir / "steps", "pieces"), new_file, draws)
    # Another split of the same files is another recipe, or each would remove the other's pieces.
    recipe = ascii((fields, width, prepass.source.changes_to(part), zlib.crc32(layout.tobytes())))
    identity = Identity(identity.recipe + recipe.encode(), identity.contents)
    return LastingPieces(new_file(records_path(identity, cache_dir, "pieces")))


def _piece_file(
    records: int, max_bytes: int, fields: list[str], width: int, path: Path
) -> PieceFile:
    return PieceFile(RecordFile(path, records, max_bytes), fields, width)
