"""The source that a config names, or that the user has made."""

from collections.abc import Mapping
from typing import Any

import pipelines.sources  # noqa: F401  (importing registers the built-in ones)
from pipelines.adapters.choice import adapt
from pipelines.caching.identity import Component
from pipelines.errors import ConfigError
from pipelines.protocols import Context
from pipelines.registry import SOURCES
from pipelines.sample_data import with_sample_data


def make_source(section: Mapping[str, Any] | None, live: Any, context: Context) -> Component:
    if live is not None:
        return adapt(live, context.split), None
    if not section:
        raise ConfigError(
            "The config has no source.\n"
            "Choose a preset (dataset=en_hi) or a format (source=tsv source.path=FILE)."
        )
    data = SOURCES.create(with_sample_data(dict(section), context.cache_dir), "source", context)
    return adapt(data, context.split), section
