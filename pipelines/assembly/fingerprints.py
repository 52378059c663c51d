"""Tells whether two machines have made the same of one config."""

import numpy as np

from pipelines.assembly.parts import Parts
from pipelines.assembly.source_transforms import for_all_sources
from pipelines.core.errors import DataError
from pipelines.core.protocols import BuiltIn, optional, unwrapped
from pipelines.core.work import Work
from pipelines.decode_step.field_decoder import FieldDecoder
from pipelines.decode_step.named_files import paths_named_by
from pipelines.feeds.position import data_name
from pipelines.sources.small_files import fingerprint_of_some
from pipelines.storage import store_for

_SAMPLES_TRIED = 4


def fingerprints_of(parts: Parts) -> dict[str, str]:
    """By what they are of. They go by contents, as a checkpoint does, so copies of files pass."""
    source, found = parts.source, dict[str, object]()
    if not source.capabilities.is_stream:
        names = source.instance.names if source.capabilities.is_mix else [None]
        for name, part in zip(names, source.parts, strict=True):
            what = f"the data of source{f'.sources.{name}' if name else ''}"
            found[what] = part.size, part.classes, part.fingerprint()
    for name, (step, _) in for_all_sources(parts.transforms).items():
        if isinstance(step, FieldDecoder):
            found[f"the files of {name}"] = _own_fingerprint(step.decoder), _of_files(step, parts)
        elif isinstance(step, BuiltIn) and (signature := optional(step, "signature")):
            found[f"the tokenizer of {name}"] = signature()
        else:
            found[f"the fingerprint of {name}"] = _own_fingerprint(unwrapped(step))
    return {what: data_name(value) for what, value in found.items()}


def require_same(here: dict[str, str], trainers: dict[str, str]) -> None:
    if differing := [what for what, value in trainers.items() if here.get(what) != value]:
        raise DataError(f"it differs from the trainer in {differing[0]}.")


def _own_fingerprint(component: object) -> object:
    method = optional(component, "fingerprint")
    return method() if method else None


def _of_files(step: FieldDecoder, parts: Parts) -> str | None:
    """Of those that the first samples name. A machine without them would skip them all as bad."""
    capabilities = step.source.capabilities
    if step.takes_values or capabilities.is_stream or capabilities.work is Work.UNKNOWN:
        return None
    paths = paths_named_by(step, np.arange(min(_SAMPLES_TRIED, step.source.size)))
    return fingerprint_of_some(store_for(parts.context), paths) if paths else None
