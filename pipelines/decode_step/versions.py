"""What a decoded field depends on beyond its source, so that no cache outlives a change to it."""

import hashlib
from contextlib import suppress
from typing import TYPE_CHECKING, Any

import numpy as np

from pipelines.components.code_version import code_version
from pipelines.core.context import Context
from pipelines.core.errors import DataError
from pipelines.core.progress import bar
from pipelines.core.protocols import BuiltIn, own_version
from pipelines.decode_step.named_files import contents_of, paths_named_by
from pipelines.storage import store_for
from pipelines.storage.stored_content import StoredContent

if TYPE_CHECKING:
    from pipelines.decode_step.field_decoder import FieldDecoder

_SAMPLES_TRIED = 16
_SAMPLES_AT_A_TIME = 1024


def version_of(step: "FieldDecoder", context: Context) -> list[Any]:
    """The decoder's code, its own data, and the state of each file that the field names."""
    code = None if isinstance(step.decoder, BuiltIn) else code_version(step.decoder)
    return [code, own_version(step.decoder), step.finder.root, _files_named_by(step, context)]


def _files_named_by(step: "FieldDecoder", context: Context) -> str | None:
    source = step.source
    # Only workers may run a Dataset, and the user's `key` stands for all that it gives.
    if step.takes_values or source.capabilities.is_stream or source.capabilities.makes_items:
        return None
    tried = np.unique(np.linspace(0, source.size - 1, _SAMPLES_TRIED, dtype=np.int64))
    kinds = {type(each) for each in contents_of(step, tried)} if source.size else set()
    if kinds and StoredContent not in kinds:  # the source holds the bytes, and they may be many
        return None
    store, digest = store_for(context), hashlib.sha256()
    label = f"Checking the files of {step.field}"
    with bar(label, unit="samples", total=source.size, shown=context.progress) as counter:
        for start in range(0, source.size, _SAMPLES_AT_A_TIME):
            indices = np.arange(start, min(start + _SAMPLES_AT_A_TIME, source.size))
            store.look_up(paths := paths_named_by(step, indices))
            for path in paths:
                with suppress(DataError):  # reading it will say so
                    digest.update(ascii((path, store.stat(path))).encode())
            counter.update(len(indices))
    return digest.hexdigest()
