"""Counts of a loader's steps for trainers, which end an epoch by a count of their own."""

from pipelines.feeds.planned import Planned
from pipelines.loader import Loader


def planned_steps(loader: Loader) -> int:
    """Those of the coming epoch, with any that are skipped. They tell one layout from another."""
    assert isinstance(loader._feed, Planned)
    return loader._feed.planned_steps(loader._place(), loader.epoch)


def steps_left(loader: Loader) -> int:
    """Those that the next pass hands out."""
    assert isinstance(loader._feed, Planned)
    return loader._feed.steps_from(loader._place(), loader._next)
