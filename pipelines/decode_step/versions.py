"""What a decoded field depends on beyond its source, so that no cache outlives a change to it."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.components.code_version import code_version
from pipelines.components.options import OptionError
from pipelines.core.context import Context
from pipelines.core.errors import DataError, SampleError
from pipelines.core.progress import bar
from pipelines.core.protocols import BuiltIn, Indices, optional
from pipelines.decode_step.field_paths import values_at
from pipelines.storage import store_for
from pipelines.storage.stored_content import StoredContent

if TYPE_CHECKING:
    from pipelines.decode_step.field_decoder import FieldDecoder

_SAMPLES_TRIED = 16
_SAMPLES_AT_A_TIME = 1024


def version_of(step: "FieldDecoder", context: Context) -> list[Any]:
    """The decoder's code, its own data, and the state of each file that the field names."""
    own = optional(step.decoder, "signature")
    code = None if isinstance(step.decoder, BuiltIn) else code_version(step.decoder)
    return [code, own and own(), step.finder.root, _files_named_by(step, context)]


def _files_named_by(step: "FieldDecoder", context: Context) -> str | None:
    source = step.source
    # Only workers may run a Dataset, and the user's `key` stands for all that it gives.
    if step.takes_values or source.capabilities.is_stream or source.capabilities.makes_items:
        return None
    tried = np.unique(np.linspace(0, source.size - 1, _SAMPLES_TRIED, dtype=np.int64))
    kinds = {type(each) for each in _contents(step, tried)} if source.size else set()
    if kinds and StoredContent not in kinds:  # the source holds the bytes, and they may be many
        return None
    store, digest = store_for(context), hashlib.sha256()
    label = f"Checking the files of {step.field}"
    with bar(label, unit="samples", total=source.size, shown=context.progress) as counter:
        for start in range(0, source.size, _SAMPLES_AT_A_TIME):
            indices = np.arange(start, min(start + _SAMPLES_AT_A_TIME, source.size))
            for content in _contents(step, indices):
                if isinstance(content, StoredContent):
                    with suppress(DataError):  # reading it will say so
                        digest.update(ascii((content.name, store.stat(content.name))).encode())
            counter.update(len(indices))
    return digest.hexdigest()


def _contents(step: "FieldDecoder", indices: Indices) -> Iterator[Any]:
    """Of the samples that can be read."""
    try:
        columns = step.source.read(indices)
        for earlier in step.earlier:
            columns = earlier.decode(columns, indices)
        values = values_at(columns, step.reads)
    except OptionError:  # the first batch will say so
        return
    except (DataError, SampleError):
        if len(indices) > 1:
            for half in np.array_split(indices, 2):
                yield from _contents(step, half)
        return
    for value, folder in zip(values, step.folders_of(indices), strict=True):
        for item in value if isinstance(value, list | tuple) else [value]:
            with suppress(DataError):
                yield step.finder.content_of(item, folder)
