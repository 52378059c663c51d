"""What is said of a source with a file for each sample. Looking up millions would be too slow."""

from collections.abc import Sequence
from contextlib import suppress

from pipelines.core.errors import DataError
from pipelines.core.retrying import retried
from pipelines.storage.file_set import FileSet
from pipelines.storage.store import Store

# Saved states hold fingerprints, so this must never change.
_FINGERPRINTED_FILES = 64
_WEIGHED_FILES = 256


def fingerprint_of_some(store: Store, paths: Sequence[str]) -> str:
    stats, spread = {}, _spread(paths, _FINGERPRINTED_FILES)
    store.look_up(spread)
    for path in spread:
        with suppress(DataError):  # reading it will say so
            stats[path] = retried(store.stat, path)
    return FileSet(store, list(stats), stats=list(stats.values())).fingerprint()


def size_facts(store: Store, paths: Sequence[str]) -> dict[str, int]:
    """For the summary."""
    spread, total = _spread(paths, _WEIGHED_FILES), 0
    store.look_up(spread)
    for path in spread:
        with suppress(DataError):
            total += store.stat(path).size
    if len(spread) == len(paths):
        return {"bytes": total}
    return {"estimated bytes": total * len(paths) // len(spread)}


def _spread(paths: Sequence[str], most: int) -> Sequence[str]:
    return paths[:: -(-len(paths) // most)] if paths else []
