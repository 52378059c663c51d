"""The source that a config names, or that the user has made."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from pipelines.components.registry import SOURCES
from pipelines.core.context import Context
from pipelines.core.errors import ConfigError
from pipelines.sources.existing.recognition import adapt
from pipelines.sources.resolved import ResolvedSource
from pipelines.storage.cache.sample_data import with_sample_data


def make_source(section: Mapping[str, Any] | None, live: Any, context: Context) -> ResolvedSource:
    if live is not None:
        return ResolvedSource(adapt(live, context.split))
    if not section:
        raise ConfigError(
            "The config has no source.\n"
            "Choose a preset (dataset=en_hi) or a format (source=tsv source.path=FILE)."
        )
    data = SOURCES.create(
        with_sample_data(dict(section), context.cache_dir, context._source_key), "source", context
    )
    return ResolvedSource(adapt(data, context.split), section)


def make_inner_source(section: Mapping[str, Any], context: Context) -> ResolvedSource:
    """One whose rows another component reads by number. `decode` is not about its fields."""
    made = make_source(section, None, replace(context, decoded_fields=frozenset()))
    if made.capabilities.is_stream:
        raise ConfigError("source.type is a stream, whose rows have no numbers.\nSave it to files.")
    return made
