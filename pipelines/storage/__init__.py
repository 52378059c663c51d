"""All bytes come through a `Store`. Sources see file numbers and offsets, never a descriptor."""

from pipelines.core.context import Context
from pipelines.storage.local.local_store import LocalStore
from pipelines.storage.store import Store


def store_for(context: Context) -> Store:
    """The one place that decides where a run's bytes come from."""
    return LocalStore()
