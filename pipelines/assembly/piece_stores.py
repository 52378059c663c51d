"""Which samples are too long to be made again for each row, and where their pieces are kept."""

import hashlib
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from pipelines.assembly.prepass import Prepass
from pipelines.assembly.source_transforms import for_all_sources, for_source
from pipelines.assembly.transforms import Transforms, chain_of, split_at_cache
from pipelines.batch.long_samples import LongSamples
from pipelines.cache_step.identity import Identity, records_path
from pipelines.cache_step.piece_places import LastingPieces, PassingPieces
from pipelines.cache_step.pieces import PieceFile
from pipelines.core.protocols import Adapter, BuiltIn, Indices
from pipelines.core.work import Work
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.plan.subsets import Members
from pipelines.storage.cache.drafts import scratch_folder
from pipelines.storage.cache.record_file import RecordFile
from pipelines.transforms.cache_point import CachePoint

# A sample of up to so many rows is made for each. Ids that are only copied cost far less.
_ROWS_MADE_ANEW, _ROWS_COPIED_ANEW = 2, 16


class RowForm(NamedTuple):
    fields: list[str]
    width: int
    subset: str
    """Or two subsets of the same files would remove each other's pieces."""


def make_long_samples(
    prepass: Prepass,
    transforms: Transforms,
    members: Members,
    lengths: Indices,
    form: RowForm,
) -> LongSamples | None:
    fields, width, _ = form
    candidates = np.flatnonzero(lengths > _ROWS_MADE_ANEW * width)
    indices, rows = members[candidates], -(-lengths[candidates] // width)
    starts = prepass.source.part_starts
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
            stores.append(_store(prepass, number, steps, layout, form))
    if not stores:
        return None
    indices, store_numbers, firsts = np.concatenate(tables, axis=1)
    by_batch = any(_draws_by_batch(each.instance) for each in for_all_sources(transforms).values())
    return LongSamples(indices, store_numbers, firsts, stores, fields, width, by_batch)


def _store(
    prepass: Prepass, part: int, steps: Transforms, layout: Indices, form: RowForm
) -> LastingPieces | PassingPieces:
    """`layout` has the number and the length of each long sample of that source."""
    _, point, uncached = split_at_cache(steps)
    records, cache_dir = int((1 - layout[1] // -form.width).sum()), prepass.context.cache_dir
    new_file = partial(_piece_file, records, (point or CachePoint()).max_bytes, form)
    draws = any(link.may_vary for link in chain_of(uncached, 0).links)
    is_ours = all(_is_ours(each.instance) for each in uncached.values())
    is_ours &= point is not None or prepass.source.parts[part].capabilities.work is not Work.UNKNOWN
    identity = prepass.identity(steps, part) if is_ours and not draws else None
    if identity is None:
        return PassingPieces(scratch_folder(cache_dir / "steps", "pieces"), new_file, draws)
    recipe = identity.recipe + ascii((form, prepass.source.changes_to(part))).encode()
    contents = hashlib.sha256(identity.contents.encode() + layout.tobytes()).hexdigest()
    identity = Identity(recipe, contents)
    return LastingPieces(new_file(records_path(identity, cache_dir, "pieces")))


def _is_ours(step: object) -> bool:
    """A plugin's decoder that declares its work has promised not to draw."""
    return (
        step.work is not Work.UNKNOWN
        if isinstance(step, FieldDecoder)
        else isinstance(step, BuiltIn)
    )


def _draws_by_batch(step: object) -> bool:
    """If it draws from the global generators, that is: those are seeded once for its batch."""
    return hasattr(step, "transform_batch") and not isinstance(step, BuiltIn | Adapter)


def _piece_file(records: int, max_bytes: int, form: RowForm, path: Path) -> PieceFile:
    return PieceFile(RecordFile(path, records, max_bytes), form.fields, form.width)
