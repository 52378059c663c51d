"""Finds the rows of a source by a key. It keeps 16 bytes for a row, and none of its text."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import IO, Any

import numpy as np
from xxhash import xxh3_64_intdigest

from pipelines.cache_step.identity import identify
from pipelines.core.context import Context
from pipelines.core.errors import DataError, SampleError, counted, first_line
from pipelines.core.progress import bar, notice
from pipelines.core.protocols import Indices
from pipelines.core.retrying import may_pass, retried
from pipelines.core.work import Work
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage import store_for
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index, index_in_memory

_VERSION = 1
_ROWS_AT_A_TIME = 4096
_HEAVY_ROWS_AT_A_TIME = 256
_WRITTEN_AT_A_TIME = 1 << 20


def as_key(value: Any) -> str | None:
    """As text, since one file has the number 7 where another has "7". None if it is no key."""
    if isinstance(value, str):
        return str(value)
    if isinstance(value, bytes):
        return value.decode(errors="surrogateescape")
    value = value.item() if getattr(value, "ndim", None) == 0 else value
    is_whole = type(value) is int or (type(value) is float and value.is_integer())
    return str(int(value)) if is_whole else None


class KeyIndex:
    """The sorted hashes of the keys, then the row of each."""

    def __init__(self, source: ResolvedSource, field: str, context: Context) -> None:
        identity = identify(source, [], None, replace(context, split=""))
        self.signature = identity and identity.contents
        build = partial(_build, source.narrowed_to([field]), field, context)
        capabilities = source.capabilities
        if identity is None or capabilities.is_existing or not capabilities.has_fingerprint:
            self._index = index_in_memory(build)
        else:
            # Splits that read the same files share the index.
            asked = field, context.skips_bad_samples, source.place_of(0)
            recipe = identity.recipe + ascii(asked).encode()
            path = entry_path(context.cache_dir, "index", "keys", recipe)
            self._index = cached_index(
                path,
                f"{_VERSION} {identity.contents}",
                build,
                mapped=True,
                shared=store_for(context).shared,
            )
        if left_out := self._index.facts:
            notice(f"lookup cannot read {counted(left_out[0], 'row')}. The first: {left_out[1]}")

    def candidates(self, keys: list[str]) -> Indices:
        """The rows that may have one of the keys. Two keys can share a hash."""
        hashes, rows = self._index.values.reshape(2, -1)
        wanted = _hashes(keys)
        starts, stops = hashes.searchsorted(wanted), hashes.searchsorted(wanted, side="right")
        if (stops - starts == 1).all():
            return np.unique(rows[starts])
        return np.unique(np.concatenate([rows[a:b] for a, b in zip(starts, stops, strict=True)]))

    def release_files(self) -> None:
        self._index.release_files()


def _hashes(keys: Iterable[str]) -> Indices:
    encoded = (key.encode(errors="surrogatepass") for key in keys)
    return np.fromiter(map(xxh3_64_intdigest, encoded), np.uint64).view(np.int64)


def _build(source: ResolvedSource, field: str, context: Context, out: IO[bytes]) -> Any:
    """Returns how many rows could not be read and why the first could not, if there are any."""
    hashes, has_key = np.zeros(source.size, np.int64), np.zeros(source.size, bool)
    causes: list[str] | None = [] if context.skips_bad_samples else None
    is_light = source.capabilities.work is Work.LIGHT
    stride = _ROWS_AT_A_TIME if is_light else _HEAVY_ROWS_AT_A_TIME
    shown = context.progress
    with bar(
        "Indexing keys", unit="rows", total=source.size, shown=shown, any_rank=True
    ) as counter:
        for start in range(0, source.size, stride):
            wanted = np.arange(start, min(start + stride, source.size))
            for rows, values in _readable(source, field, wanted, causes):
                if set(map(type, values)) != {str}:
                    keys = list(map(as_key, values))
                    rows = rows[[key is not None for key in keys]]
                    values = [key for key in keys if key is not None]
                hashes[rows], has_key[rows] = _hashes(values), True
            counter.update(len(wanted))
    order = np.argsort(hashes)
    order = order if has_key.all() else order[has_key[order]]
    for start in range(0, len(order), _WRITTEN_AT_A_TIME):
        out.write(hashes[order[start : start + _WRITTEN_AT_A_TIME]].data)
    out.write(order.astype(np.int64, copy=False).data)
    return causes and [len(causes), causes[0]]


def _readable(
    source: ResolvedSource, field: str, rows: Indices, causes: list[str] | None
) -> Iterator[tuple[Indices, Any]]:
    """With a list for their `causes`, it goes on past bad rows."""
    try:
        yield rows, retried(source.read, rows)[field]
    except (DataError, SampleError) as error:
        if isinstance(error, SampleError):
            place = source.place_of(int(rows[error.position]))
            error = DataError(f"{place}: {error.message}")
        if causes is None or may_pass(error):
            raise error from error.__cause__
        if len(rows) == 1:
            causes.append(first_line(str(error)))
            return
        for half in np.array_split(rows, 2):
            yield from _readable(source, field, half, causes)
