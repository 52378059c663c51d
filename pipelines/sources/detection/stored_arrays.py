"""Named arrays in an index file, which forked workers share as they would not Python objects."""

import json
from collections.abc import Callable
from typing import IO, Any, NamedTuple

import numpy as np

from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.core.protocols import Array
from pipelines.storage import store_for
from pipelines.storage.cache.folder import entry_path
from pipelines.storage.cache.indexes import cached_index

# Raise it when the same files would give other arrays or facts.
_VERSION = 1


class Annotations(NamedTuple):
    arrays: dict[str, Array]
    facts: dict[str, Any]
    """Of JSON types."""


def cached_annotations(
    context: Context, kind: str, place: str, signature: str, parse: Callable[[], Annotations]
) -> Annotations:
    def build(out: IO[bytes]) -> Any:
        (arrays, facts), layout = parse(), []
        for name, array in arrays.items():
            layout.append((name, array.dtype.str, array.shape, out.tell()))
            out.write(array.tobytes() + bytes(-array.nbytes % 8))
        return layout, facts

    path = entry_path(context.cache_dir, "index", kind, ascii(place).encode())
    index = cached_index(path, f"{_VERSION} {signature}", build, shared=store_for(context).shared)
    layout, facts = index.facts
    arrays = {
        name: np.ndarray(shape, dtype, index.values, offset)
        for name, dtype, shape, offset in layout
    }
    return Annotations(arrays, facts)


def text_of(path: str, data: bytes) -> str:
    """UTF-8, unless its first bytes say otherwise."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeError:
        raise DataError(f"{path} is not UTF-8 text.\nSave it as UTF-8.") from None
