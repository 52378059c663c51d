"""What a source can do beyond giving samples by number. It is found out here, once."""

from dataclasses import dataclass
from inspect import getattr_static
from numbers import Integral
from typing import Any

from pipelines.core.errors import ConfigError
from pipelines.core.protocols import Adapter, BuiltIn, optional
from pipelines.core.work import Work, work_of
from pipelines.sources.existing.datasets import MapStyleSource
from pipelines.sources.existing.in_memory import TensorDatasetSource
from pipelines.sources.existing.stream import Stream
from pipelines.sources.toolkit.plugin_source import PluginSource
from pipelines.sources.windows import Windows


@dataclass(frozen=True)
class Capabilities:
    work: Work
    is_trusted: bool
    """It is ours, so its answers need no check and no copy."""
    gives_new_values: bool
    """Nothing else refers to what it reads, so that needs no copy."""
    fixed_sample_bytes: int | None
    """Set if each field is an array of numbers, of one type and shape in all samples."""
    is_existing: bool
    """It adapts other people's object, whose samples get their structure back in a batch."""
    is_stream: bool
    is_single_pass: bool
    """It can be read only once, as a pipe can."""
    has_items: bool
    """It is a map-style Dataset, whose items a collate function may get as they are."""
    makes_items: bool
    """Each read runs the Dataset's own code, which only the workers may do."""
    has_deferred_read: bool
    """Its `read` gives users arrays, and `read_deferred` gives the job deferred values."""
    is_mix: bool
    """It has `parts`, and the `origins` of its samples."""
    has_fingerprint: bool
    has_windows: bool
    knows_columns: bool
    knows_lengths: bool
    knows_folders: bool
    locates: bool
    reads_fields: bool
    """It can read some fields without the others."""
    reads_ahead: bool
    keeps_files: bool


def capabilities_of(source: Any) -> Capabilities:
    def has(method: str) -> bool:
        return optional(source, method) is not None

    is_trusted = isinstance(source, BuiltIn)
    return Capabilities(
        work=work_of(source),
        is_trusted=is_trusted,
        gives_new_values=getattr_static(source, "gives_new_values", False) is True,
        fixed_sample_bytes=_fixed_sample_bytes(source),
        is_existing=isinstance(source, Adapter),
        is_stream=isinstance(source, Stream),
        is_single_pass=isinstance(source, Stream) and source.once,
        has_items=isinstance(source, MapStyleSource | TensorDatasetSource),
        makes_items=isinstance(source, MapStyleSource),
        has_deferred_read=is_trusted and has("read_deferred"),
        is_mix=is_trusted and has("origins"),
        has_fingerprint=has("fingerprint"),
        has_windows=isinstance(getattr(source, "windows", None), Windows),
        knows_columns=has("column"),
        knows_lengths=has("lengths"),
        knows_folders=has("folders_of"),
        locates=has("locate"),
        reads_fields=has("read_narrowed"),
        reads_ahead=has("read_ahead"),
        keeps_files=has("release_files"),
    )


def name_of_read(source: Any) -> str:
    """As its author knows it."""
    if isinstance(source, PluginSource):
        return getattr(source.function, "__name__", _class_name(source))
    return f"{_class_name(source)}.read"


def _class_name(source: Any) -> str:
    return type(source.function if isinstance(source, PluginSource) else source).__name__


def _fixed_sample_bytes(source: Any) -> int | None:
    # Statically: a wrapper that forwards attributes may change the samples.
    size = getattr_static(source, "fixed_sample_bytes", None)
    size = source.fixed_sample_bytes if isinstance(size, property) else size
    if size is not None and (not isinstance(size, Integral) or isinstance(size, bool) or size < 0):
        raise ConfigError(
            f"{_class_name(source)}.fixed_sample_bytes is {size!r}.\n"
            "Set it to the bytes of one sample, or to None."
        )
    return None if size is None else int(size)
