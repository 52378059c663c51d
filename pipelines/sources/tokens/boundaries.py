"""Where documents start: after or at a given id, or where Megatron's index says."""

from dataclasses import dataclass
from functools import cached_property
from typing import TypeAlias

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Array, Indices
from pipelines.sources.tokens.token_files import TokenFiles

# Up to here Megatron's indexes are loaded, which takes a moment and 8 bytes a document.
_MOST_SEQUENCES_LOADED = 1 << 21
_TOKENS_LOOKED_AT = 1 << 18


@dataclass(frozen=True)
class AtDelimiter:
    tokens: TokenFiles
    delimiter: int
    ends_documents: bool

    @property
    def name(self) -> str:
        return f"{'eos' if self.ends_documents else 'bos'}={self.delimiter}"

    def in_windows(self, numbers: Indices, firsts: Indices, ids: Array) -> Indices:
        """The places among all of `ids`, sorted. They may repeat, or be a row's start or end."""
        return np.flatnonzero(ids == self.delimiter) + self.ends_documents

    def edges_of(self, number: int) -> Indices:
        """Where each document of a file starts, and where the last ends."""
        found = [
            first + np.flatnonzero(ids == self.delimiter) + self.ends_documents
            for first, ids in self.tokens.scanned(number)
        ]
        return np.unique(np.concatenate([[0, self.tokens.counts[number]], *found]))


class InIndexes:
    def __init__(self, tokens: TokenFiles) -> None:
        self._tokens, self._indexes = tokens, tokens.indexes
        self.edges_of = self._indexes.edges_of

    @property
    def name(self) -> str:
        return self._indexes.files.fingerprint()

    def in_windows(self, numbers: Indices, firsts: Indices, ids: Array) -> Indices:
        length = ids.shape[1]
        if self._indexes.sequences > _MOST_SEQUENCES_LOADED:
            found = self._indexes.starts_within(numbers, firsts, length)
            return np.concatenate([row * length + own for row, own in enumerate(found)])
        firsts = firsts + self._tokens.firsts[numbers]
        lows, highs = self._starts.searchsorted([firsts, firsts + length])
        counts, shifts = highs - lows, np.arange(len(ids)) * length - firsts
        taken = np.arange(counts.sum()) + np.repeat(highs - np.cumsum(counts), counts)
        places: Indices = self._starts[taken] + np.repeat(shifts, counts)
        return places

    @cached_property
    def _starts(self) -> Indices:
        firsts = enumerate(self._tokens.firsts)
        return np.concatenate([first + self.edges_of(number)[:-1] for number, first in firsts])


Boundaries: TypeAlias = AtDelimiter | InIndexes


def boundaries_in(
    tokens: TokenFiles, eos: int | None, bos: int | None, context: Context
) -> Boundaries | None:
    if eos is not None and bos is not None:
        raise ConfigError("source.eos and source.bos each say where documents part.\nKeep one.")
    if (delimiter := bos if eos is None else eos) is not None:
        boundaries = AtDelimiter(tokens, delimiter, ends_documents=eos is not None)
        if narrow := [each for each in tokens.types_in_use if delimiter > np.iinfo(each).max]:
            raise ConfigError(
                f"source.{boundaries.name} is more than the files' {narrow[0].name} can hold.\n"
                "Correct it, or source.dtype."
            )
        if sign := _sign_against(boundaries):
            context.doubt(f"source.{boundaries.name} may be wrong: {sign}")
        return boundaries
    files = range(len(tokens.counts))
    lacking = next((n for n in files if tokens.indexes.type_of(n) is None), None)
    if lacking is None:
        return InIndexes(tokens)
    if len(tokens.indexes):
        context.doubt(
            f"{tokens.files.paths[lacking]} has no .idx, unlike other files, so the ends of "
            "documents are not known.\nPut it there, or set source.eos."
        )
    return None


def _sign_against(boundaries: AtDelimiter) -> str | None:
    """Judged by the start of one file."""
    tokens = boundaries.tokens
    number = int(np.flatnonzero(tokens.counts)[0])
    count, path = min(tokens.counts.item(number), _TOKENS_LOOKED_AT), tokens.files.paths[number]
    numbers, firsts = np.array([number]), np.array([0])
    (ids,) = tokens.runs(numbers, firsts, np.array([count]))
    found = boundaries.in_windows(numbers, firsts, ids)
    if not len(found):
        return f"it is not among the first {count:,} tokens of {path}.\nCheck the tokenizer's ids."
    if tokens.indexes.type_of(number) is not None:
        (stated,) = tokens.indexes.starts_within(numbers, firsts, count)
        if not np.isin(stated[stated > 0], found).all():
            return f"the .idx of {path} parts the documents elsewhere.\nLeave it out to go by that."
    if boundaries.ends_documents and ids[0] == boundaries.delimiter:
        return f"{path} begins with it, as llm.c's files do.\nFor such files, set source.bos."
    return None
