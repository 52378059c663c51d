"""All bytes come through a `Store`. Sources see file numbers and offsets, never a descriptor."""

from dataclasses import replace

from pipelines.core.context import Context
from pipelines.storage.routing import RoutingStore
from pipelines.storage.settings import StorageSettings


def with_store(context: Context, settings: StorageSettings, data_name: str) -> Context:
    """The one place that decides where a run's bytes come from."""
    store = RoutingStore(settings, context.cache_dir, data_name, context.progress)
    return replace(context, _store=store)


def store_for(context: Context) -> RoutingStore:
    if context._store is None:  # the user has made the context
        context = with_store(context, StorageSettings(), "")
    store: RoutingStore = context._store
    return store
